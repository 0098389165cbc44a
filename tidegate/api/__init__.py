"""The `api` role: the HTTP app, with its authentication, paging and errors.

It may import `operations` and what lies below it.
"""
