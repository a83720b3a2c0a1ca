"""The Filters step."""
