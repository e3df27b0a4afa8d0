"""What the name of a series says of it. Names match by whole words: `sentiment_loss` is not a time."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal

Better = Literal["lower", "higher"]

_ERRORS = re.compile(r"\w*error|err|errors|r?mse|mae|mape")
_LOWER = re.compile(
    rf"{_ERRORS.pattern}|\w*(loss(es)?|entropy)|dist(ance)?|perplexity|ppl|nll|fid|[wc]er|brier|bouldin"
)
_NEGATED = re.compile(r"neg(ative)?")
_LOGARITHMS = re.compile(r"log|ln|db")
_DATA = re.compile(r"(data)?set|data|images|samples|examples|split|train(ing)?|test|val(idation)?")
_SHARES = re.compile(r"\w*accuracy|(train|val|test)?acc|f1|auc|auroc|precision|recall|m?iou|dice|ssim|r2|map|top[15]")
_R_SQUARED = re.compile(r"(?<![a-z])r(\^2|²|[_-]?squared)")
_HIGHER = re.compile(r"\w*score|rew(ards?)?|bleu|rouge|psnr")
_COST = re.compile(r"elapsed|(run|wall)?time|dur(ation)?|latency|sec(ond)?s?|took|rss|mem(ory)?|throughput|speed")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "milliseconds": 1e-3}
_SECONDS |= dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1)
_SECONDS |= dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60) | dict.fromkeys(("h", "hour", "hours"), 3600)
_UNITS = ("s", "ms", "us", "ns", "kb", "mb", "gb", "mib", "gib")
# With one of these, `loss` names a setting and not a result.
_SETTINGS = {"scale", "scaler", "weight", "coef", "lr", "threshold", "tol", "tolerance"}
_STEP = re.compile(r"(.*[_/.-])?(step|epoch|iter(ation)?|it|batch|idx|index|fold)s?")
_NOT_A_METRIC = re.compile(
    r"(.*[_/.-])?(rank|seed|pid|port|line|version|timestamp|date|eta)s?"
    r"|.*(per_s(ec(ond)?)?|/s(ec)?|\.(py|cpp|cc|cu|h))|i|ts|time|v_num|hp_metric|fps|ips|throughput|speed|rate|device"
    r"|cuda|cudnn|gpus?|python|(py)?torch(vision)?|numpy|(pytorch[-_])?lightning|localhost|world_size|batch_size|member"
)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+\d*", _R_SQUARED.sub("r2", name.lower().partition("@")[0]))


def _has(name: str, pattern: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(word) or pattern.fullmatch(word.rstrip("0123456789")) for word in _words(name))


def _ends_as_a_cost(name: str) -> bool:
    *others, last = _words(name) or [""]
    return bool(_COST.fullmatch(last) or (others and last in _UNITS))


@lru_cache(maxsize=4096)
def better_by_name(name: str) -> Better | None:
    """None unless it is a measure of quality."""
    if _SETTINGS.intersection(_words(name)[-1:]) or _ends_as_a_cost(name):
        return None
    if _has(name, _LOWER) or ("cost" in _words(name) and not _has(name, _COST)):
        return "lower"
    return "higher" if _has(name, _SHARES) or _has(name, _HIGHER) else None


def what_it_measures(name: str, label: str | None) -> str:
    """The name or, for `Accuracy on the test images: 54`, where the name is only the data, the words before it."""
    before, on, _ = f"{label}_".partition("_on_")
    return before if on and _DATA.fullmatch((_words(name) or [""])[-1]) else name


def better_of(name: str, values: Iterable[float]) -> Better | None:
    """An error below zero was negated to make a score of it, as scikit-learn does. A loss can be negative by itself."""
    better = better_by_name(name)
    cannot_be_negative = _has(name, _NEGATED) or (_has(name, _ERRORS) and not _has(name, _LOGARITHMS))
    is_negated = better == "lower" and cannot_be_negative and max(filter(math.isfinite, values), default=0) < 0
    return "higher" if is_negated else better


@lru_cache(maxsize=4096)
def is_share(name: str) -> bool:
    """Whether it cannot pass 1, or 100 as a percentage."""
    return better_by_name(name) == "higher" and _has(name, _SHARES)


@lru_cache(maxsize=4096)
def is_cost(name: str) -> bool:
    """Whether it is a time or a size, which vary for reasons other than convergence."""
    return better_by_name(name) is None and (_has(name, _COST) or _ends_as_a_cost(name))


@lru_cache(maxsize=4096)
def is_tiny_by_nature(name: str) -> bool:
    """Whether 1e-8 is an ordinary value for it, rather than rounding."""
    return not {"lr", "rate", "eps", "epsilon", "decay", "tol"}.isdisjoint(_words(name))


def seconds_in(unit: str) -> float | None:
    """None unless the word is a unit of time."""
    return _SECONDS.get(unit)


def is_step(name: str) -> bool:
    return bool(_STEP.fullmatch(name)) and better_by_name(name) is None


def is_positional(name: str) -> bool:
    """Whether it says only where the series stands in a table or a figure."""
    return bool(re.search(r"^figure_\d|column_\d+_of_\d+$", name))


@lru_cache(maxsize=4096)
def is_metric(name: str) -> bool:
    """Steps, rates, timestamps and versions are not; `train_loss_epoch` is."""
    return not _NOT_A_METRIC.fullmatch(name) and not is_step(name)


def preference(name: str) -> tuple[bool, bool, str]:
    """A sort key: quality first, and what the script reports before a loss that was captured for it."""
    return better_by_name(name) is None, "@" in name, name
