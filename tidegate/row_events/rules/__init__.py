"""A row in a row event: its fields, its encoding, and reading or cutting it once encoded."""
