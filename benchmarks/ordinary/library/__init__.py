"""A small machine-learning library on numpy."""

from . import data, metrics, models, nn, optim, rl, text
from .trainer import Trainer
from .utils import manual_seed

__version__ = "@VERSION@"
__all__ = ["Trainer", "data", "manual_seed", "metrics", "models", "nn", "optim", "rl", "text"]
