"""Objects, centrelines and tables."""
