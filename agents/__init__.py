"""The Faust app and its agents. They move records and hold no SQL."""
