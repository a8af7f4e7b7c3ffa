"""`clinic inspect` and `clinic.open_recording`. Nothing here runs a kernel or reads a file that a recording names."""
