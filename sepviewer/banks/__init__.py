"""Learning filter banks, and separating them by CP decomposition."""
