"""The napari canvas, and the pointer on it."""
