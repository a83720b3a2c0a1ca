"""The numerics of denoising."""
