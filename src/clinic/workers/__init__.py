"""Warm, disposable processes for whatever can crash or hang."""
