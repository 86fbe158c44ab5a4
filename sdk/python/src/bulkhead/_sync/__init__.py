# Written by `scripts/python-sdk generate` from _async/__init__.py. Do not edit.
"""The calls that do I/O."""
