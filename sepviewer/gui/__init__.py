"""The window. It turns clicks into workflow calls on background threads, and shows results."""
