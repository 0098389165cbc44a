"""What `why` answers. `gather.py` reads the facts; all the other modules are pure rules."""
