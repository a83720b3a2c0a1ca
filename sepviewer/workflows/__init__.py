"""Each task once, with tiling, threads, progress and cancelling: the Python API."""
