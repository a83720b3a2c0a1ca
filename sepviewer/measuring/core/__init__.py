"""The numerics of measuring, on run-length encoded masks."""
