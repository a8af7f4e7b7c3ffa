"""The commands that ask all targets at once: `targets` and `build`."""
