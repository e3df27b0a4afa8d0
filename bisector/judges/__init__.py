"""How a good and a bad version differ, and which of the two another run is like. Start at `ends.py`."""
