"""Rewrites a kernel so that it checks itself as it runs, and reads what it reports."""
