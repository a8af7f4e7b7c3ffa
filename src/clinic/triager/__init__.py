"""Whose fault a compiler's failure is, the smallest kernel that shows it, a way around it, and the report."""
