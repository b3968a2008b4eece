"""A run behind HTTP: an API for other programs, and a page to explore its answers."""
