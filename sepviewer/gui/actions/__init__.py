"""Opening and saving, from the menus and the steps alike."""
