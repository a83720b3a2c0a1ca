"""The file formats of images."""
