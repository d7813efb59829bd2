"""What one run of a classifier found: its summary, and a page about it."""
