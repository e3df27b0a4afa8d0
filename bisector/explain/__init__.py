"""The pure planner for what follows the verdict: which package, which lines."""
