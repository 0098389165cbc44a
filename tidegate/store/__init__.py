"""Everything that Tidegate keeps in Postgres."""
