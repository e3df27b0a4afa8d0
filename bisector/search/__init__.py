"""Where in an ordered range of versions a symptom starts. `search.py` has the one search, for every kind of range."""
