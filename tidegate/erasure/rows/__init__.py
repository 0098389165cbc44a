"""Erases the rows that have a value in a column. Only a digest of that value is kept."""
