"""A first run with nothing else installed: synthetic traffic through an embedded broker."""
