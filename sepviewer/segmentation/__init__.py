"""Pixel classification."""
