"""Ordinary histories: tutorial-style scripts on a small library, with harmful and harmless edits."""
