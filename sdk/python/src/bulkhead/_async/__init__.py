"""The calls that do I/O."""
