"""The history of published integration events, which the API lists and streams."""
