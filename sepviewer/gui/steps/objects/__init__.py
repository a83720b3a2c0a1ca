"""The Objects step."""
