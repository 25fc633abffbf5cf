"""Checks and timings for a GPU. They need torch and transformers, and no network, data or model."""

import trainables  # noqa: F401  (silences the Hugging Face libraries)
