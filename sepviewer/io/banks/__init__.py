"""The file formats of filter banks."""
