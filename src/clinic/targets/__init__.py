"""Drivers and offline compilers."""
