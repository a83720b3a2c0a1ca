"""The numerics of object classification."""
