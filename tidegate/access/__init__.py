"""API tokens, console sessions and the audit log."""
