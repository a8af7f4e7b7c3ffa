"""One run, from the start of the program to the verdict."""
