"""The rules of a lineage. Nothing here does I/O or reads a clock."""
