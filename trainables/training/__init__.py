"""One training: its recipe, order, losses, optimiser and loop."""
