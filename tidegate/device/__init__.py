"""The device agent: captures changes in a SQLite file and sends them until they are receipted.

It runs on Python 3.9 and needs only paho, `tidegate.wire` and `tidegate.files`, so that it can be
shipped as one file. `agent.py` shows one step from top to bottom. A row goes from the triggers in
`sqlite/` through `capture/` and `queue/` to `link/`.
"""

__version__ = "0.1.0"
