"""Text classification by prompting a pre-trained language model."""
