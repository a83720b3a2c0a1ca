"""One package for each step of the window."""
