"""The Batch step."""
