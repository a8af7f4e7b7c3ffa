"""`clinic check`: from files and folders to findings, and from fixes to files."""
