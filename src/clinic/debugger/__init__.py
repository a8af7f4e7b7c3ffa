"""Shows what one work-item of a recorded launch did, from its value log. `session.py` is the entry point."""
