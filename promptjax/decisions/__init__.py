"""From raw scores to labels, in NumPy. Nothing here calls a model."""
