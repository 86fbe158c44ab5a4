"""Adapters for agent frameworks. Each module needs the package's extra of the same name."""
