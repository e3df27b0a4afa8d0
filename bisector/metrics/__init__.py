"""Reading curves from a script's output and files."""
