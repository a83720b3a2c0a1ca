"""Numerics that several features share."""
