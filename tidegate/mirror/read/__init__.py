"""Reads mirror tables back into the values that devices sent."""
