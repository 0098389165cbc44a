"""Jobs: all work that grows with a table, done in short transactions that outlast a kill."""
