"""Reading what a traced run recorded, and what its calls give when they are replayed. Nothing here does I/O."""
