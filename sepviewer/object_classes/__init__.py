"""Object classification."""
