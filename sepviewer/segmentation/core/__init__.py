"""The numerics of features and classifiers."""
