"""Saved repros that are run on each new release."""
