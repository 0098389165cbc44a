"""Retention: removes old rows from mirrors, history tables and Tidegate's own tables."""
