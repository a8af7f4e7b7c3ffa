"""`run --trace`: from the moments that a guard has noted to the events of Chrome's trace format."""
