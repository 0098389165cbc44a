"""Plans and makes the changes to mirror tables that an approval needs. Start at `ddl.py`."""
