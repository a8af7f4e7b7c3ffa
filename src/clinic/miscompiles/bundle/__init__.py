"""The folder with the results of a miscompile's triage."""
