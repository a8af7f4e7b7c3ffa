"""Reduces the kernel, the range and the data of a miscompiled launch together."""
