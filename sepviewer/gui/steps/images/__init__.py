"""The Images step."""
