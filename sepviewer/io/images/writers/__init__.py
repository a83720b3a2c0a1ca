"""One writer for each format but TIFF."""
