"""From a file to questions."""
