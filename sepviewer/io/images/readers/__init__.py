"""One reader for each format but TIFF."""
