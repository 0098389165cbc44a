"""Sources and their policies, and the changes that Postgres and the broker make together."""
