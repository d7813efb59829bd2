"""Flax NNX language models and the reading of their checkpoints. Knows nothing of prompts."""
