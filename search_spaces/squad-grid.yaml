# Every combination on SQuAD 1.1, trained to the end on five seeds: a table to publish, with scores on the dev set.
# 180 trainings in 540 rows. The three RL choices share the first half of their training.
name: squad-grid
data:
  train: rajpurkar/squad:train
  validation: rajpurkar/squad:validation
space:
  model:
    - {value: distilbert/distilbert-base-uncased, learning_rate: 5e-5}
    - {value: google-bert/bert-base-uncased, learning_rate: 3e-5}
  gamma: [0, 1, 2]
  max_answer_length: [10, 20, 30]
  sampling: [uniform, curriculum]
  rl: [none, top_down, bottom_up]
  rl_start: 0.5
  rl_blend: 0.25
  batch_size: 32
  epochs: 2
  seed: [0, 1, 2, 3, 4]
search:
  method: grid
  early_stopping: none
  evaluations: 4
