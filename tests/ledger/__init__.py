"""The calls behind `docs/ledger.md`: a valid one for each function, and ways to make it fail with each code."""
