"""From masks to branches."""
