"""What the user has set: the config file, the account, and which tables and columns may sync."""
