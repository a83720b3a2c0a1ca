"""Segment microscopy images from a few strokes, with learned separable filters."""

import lazy_loader

__version__ = "0.1.0"

# The names of __init__.pyi load on first use, so `sepviewer --help` does not wait for numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
