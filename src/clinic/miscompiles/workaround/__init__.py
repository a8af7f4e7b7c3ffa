"""Looks for a change to the original source with which the faulty driver gives right results."""
