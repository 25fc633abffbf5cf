"""From questions to what a reader takes: tokens, windows and batches."""
