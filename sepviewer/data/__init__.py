"""Small records and errors. Nothing here filters, fits or touches a file."""
