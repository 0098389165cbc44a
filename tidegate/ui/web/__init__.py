"""The web console: pages rendered on the server, which the API's process serves at `/`.

A page calls a feature's service, and takes the same access checks as its route, from the feature's
`views.py`. So scopes and the audit log are the same as in the API.
"""
