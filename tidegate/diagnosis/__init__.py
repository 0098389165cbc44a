"""What `why` answers. `gather.py` reads the facts, and `rules/` finds the causes in them."""
