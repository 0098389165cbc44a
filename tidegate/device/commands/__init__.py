"""What each command of `tidegate-device` does, and the bundle. `cli.py` parses their flags."""
