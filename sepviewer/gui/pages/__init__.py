"""One module for each step. Pages share the workspace, and never call each other."""
