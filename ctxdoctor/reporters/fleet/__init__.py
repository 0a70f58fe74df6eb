"""An audit on the screen, as a list, and as a folder with an index."""
