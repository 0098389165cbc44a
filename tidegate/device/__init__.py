"""The device agent: captures changes in a SQLite file and sends them until they are receipted.

It needs only the standard library and paho, runs on Python 3.9, and imports no other part of
Tidegate, so that it can be shipped as one file. `agent.py` shows how the modules fit together.
"""

__version__ = "0.1.0"
