"""Whole transactions: a batch reaches the mirror only together with the changes that it needs."""
