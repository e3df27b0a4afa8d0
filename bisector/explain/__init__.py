"""The stages that follow the search: which package, which commit, which lines, and whether it is fixed already."""
