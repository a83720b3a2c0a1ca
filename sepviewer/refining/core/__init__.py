"""The numerics of refining."""
