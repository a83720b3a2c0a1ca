"""Widgets that the pages and the window are built from."""
