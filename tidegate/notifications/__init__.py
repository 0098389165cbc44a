"""Tells a source's webhook when a cause in `why` begins and ends."""
