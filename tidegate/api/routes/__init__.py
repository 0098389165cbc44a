"""The API's routes, a module for each resource. They check a request and call `operations`."""
