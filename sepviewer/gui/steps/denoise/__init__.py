"""The Denoise step."""
