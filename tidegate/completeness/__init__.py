"""Through when Postgres has all that the devices committed, and waiting for that."""
