"""The supervisor of a running program: its view of the objects, the rules, and the post-mortem."""
