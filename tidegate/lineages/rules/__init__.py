"""A lineage's state, and the rules of its changes, gaps and generations. No I/O and no clock."""
