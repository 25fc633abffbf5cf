"""From a file to batches: questions, their tokens, and the windows that a reader sees."""
