"""Judges turn observations into evidence for "like the good end", "like the bad end" or "untestable"."""
