"""The web console: pages rendered on the server, which the API's process serves at `/`.

A page calls the API's own route functions and takes their dependencies, so scopes, checks and the
audit log are the API's. It may import `api` and what lies below it.
"""
