"""Denoising with learned dictionaries."""
