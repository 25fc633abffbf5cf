# The full sweep on SQuAD 1.1, for GPUs: TPE chooses and ASHA stops.
# Whole articles are held out of the training set to choose by, so the score on the dev set is a true test.
name: squad
data:
  train: rajpurkar/squad:train
  test: rajpurkar/squad:validation
  split: {validation: 0.05, by: title}
space:
  model:
    - distilbert/distilbert-base-uncased
    - google-bert/bert-base-uncased
    - FacebookAI/roberta-base
    - answerdotai/ModernBERT-base
  learning_rate: {low: 1e-5, high: 1e-4, log: true}
  gamma: [0, 0.5, 1, 2]
  max_answer_length: [10, 20, 30]
  sampling: [uniform, curriculum]
  rl: [none, top_down, bottom_up]
  rl_start: [0.5, 0.75]
  rl_blend: 0.25
  rl_estimator: [reinforce, self_critical]
  batch_size: 32
  epochs: 2
search:
  method: tpe
  trials: 64
  early_stopping: asha
  evaluations: 8
  grace: 2
  reduction: 2
