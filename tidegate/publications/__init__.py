"""Publications: Postgres tables that devices receive, in whole releases."""
