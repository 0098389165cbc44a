"""The terminal interface: a module for each screen, on the bases `view`, `listing` and `detail`.

It reaches the cloud only through `client`, and reads answers as `models`. From lower parts it may
import constants. It never imports `cli`.
"""
