"""Reading, labelling, viewing and streaming images."""
