"""`clinic triage` and `clinic reduce` for a recording: a launch that one driver gets wrong."""
