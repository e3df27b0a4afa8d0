"""Python imports this at start-up in every process of a trial, since its folder is on PYTHONPATH."""

__import__("bisector_probe").start()
