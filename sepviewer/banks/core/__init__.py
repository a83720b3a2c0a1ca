"""The numerics of filter banks."""
