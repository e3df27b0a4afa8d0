"""The safe lock: the bad lock's own text with a few pins held back. `rewriting.safe_lock` is the way in."""
