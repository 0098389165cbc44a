"""A source's tables as Parquet files, kept equal to Postgres.

The API's side is `service.py`, and the command's is `download.py`. The command says which parts it
has, the API compares their digests with the rows of one snapshot, and it sends those that differ.
No cursor is trusted, so it does not matter how a row came to change.
"""
