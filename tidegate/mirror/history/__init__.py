"""History tables: the rows that were displaced from a mirror, and earlier versions of rows."""
