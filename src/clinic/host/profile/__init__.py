"""`run --profile`: turns the sums that the guards have kept into a profile, and remarks on what costs time."""
