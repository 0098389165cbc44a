"""The `api` role: the HTTP app, and the authentication, paging and errors that all routes share."""
