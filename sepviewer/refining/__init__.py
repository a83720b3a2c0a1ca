"""Training a separable CNN on top of a quick model."""
