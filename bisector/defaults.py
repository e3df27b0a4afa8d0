"""Defaults of the options. They stand apart from the spec so that `--help` can show them without importing pydantic."""

from typing import Final

JUDGE: Final = "auto"
MIN_EFFECT: Final = 0.02
CONFIDENCE: Final = 0.95
MAX_RUNS: Final = 300
EXPLAIN_RUNS: Final = 64
COMMIT_RUNS: Final = 80
TIMEOUT: Final = 3600
DEVICE: Final = "cpu"
