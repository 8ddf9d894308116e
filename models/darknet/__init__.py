"""Darknet's networks. `parser` reads a .cfg, and `translation` turns it into model rows that use `blocks`."""
