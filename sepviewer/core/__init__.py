"""Numerics: arrays in, arrays out. No files, no threads, no Qt."""
