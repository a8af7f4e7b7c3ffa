"""Finds the valid constructs that particular drivers are known to fail on.

This is a table of known bugs, and no model of any compiler: each function matches one construct that has been seen to
fail. The entry of the same name in one of the TOML files has the drivers, the workaround and the examples.
"""
