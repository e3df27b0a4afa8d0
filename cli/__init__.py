"""The `bisector` command."""
