"""`--sanitize`: each launch goes to a twin of its kernel, which checks itself."""
