"""Metrics in what a script prints."""

import json
import re
from collections.abc import Iterator
from typing import Any

from bisector.spec import metric_name

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_BAR = re.compile(r"\d+%\||it/s|s/it|\d/\d+ (\[[=>.]+\]|━)")
_RANK = re.compile(r"\brank[ :=]?\s?(\d+)|^\[(\d+)\]:? ", re.I)
_NUMBER = r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+\.\d+|\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_QUALIFIER = (
    r"train(?:ing)?|val(?:id(?:ation)?)?|test|eval|dev|avg|average|mean|best|final|total|running"
    r"|gen(?:erator)?|disc(?:riminator)?|[dg]"
)
_PAIR = re.compile(
    rf"""(?<![\w./@-])
    (?P<name>(?:(?:{_QUALIFIER})\ ){{0,2}}[^\W\d][\w./@-]{{0,80}}+(?:\([\w()]{{1,12}}\))?)
    (?:['"]?\ *(?P<sign>[=:])[\ \t]*|[\ \t]+)
    (?:(?:tensor|array|(?:np\.)?float\d+)\((?P<list>\[+)?|['"])?
    (?P<value>(?>{_NUMBER}))(?(list)\])
    (?:/(?P<total>\d+))?
    (?![\w/]|[.:-]\d|%\|)""",
    re.I | re.X,
)
_QUALITY = re.compile(
    r"loss|acc(uracy)?(?![a-z])|err(or)?(?![a-z])|f1|auc|mse|mae|ppl|perplexity|reward|score|distance"
)
_NOT_A_METRIC = re.compile(
    r"(.*[_/.-])?(step|epoch|iter(ation)?|it|batch|idx|index|rank|seed|pid|port|line|version|timestamp|date|eta|fold)s?"
    r"|.*(per_s(ec(ond)?)?|/s(ec)?|\.(py|cpp|cc|cu|h))|i|ts|time|v_num|hp_metric|fps|ips|throughput|speed|rate|device"
    r"|cuda|cudnn|gpus?|python|(py)?torch(vision)?|numpy|(pytorch[-_])?lightning|localhost|world_size|batch_size|member"
)


def is_metric(name: str) -> bool:
    """Steps, rates, timestamps and versions are not."""
    return not _NOT_A_METRIC.fullmatch(name)


def read_line(line: str, wanted: str | None = None, stderr: bool = False) -> Iterator[tuple[str, str, float]]:
    """(source, name, value) of each metric on a line. `wanted` is read even if its name is a step's."""
    line = _COLOUR.sub("", line) if "\x1b" in line else line
    # Warnings and tracebacks quote source code.
    if "Warning: " in line or (stderr and line.startswith(("  ", "Traceback")) and "|" not in line):
        return
    source = "bar" if _BAR.search(line) else "printed"
    ranked = _RANK.search(line) if "[" in line or "rank" in line.lower() else None
    rank = int((ranked[1] or ranked[2])[:6]) if ranked and (ranked[1] or line.startswith(f"[{ranked[2]}]:")) else 0
    for name, value in _json_pairs(line) or _text_pairs(line, wanted, stderr):
        if name == wanted or is_metric(name):
            yield source, f"{name}@rank{rank}" if rank else name, value


def _text_pairs(line: str, wanted: str | None, stderr: bool) -> list[tuple[str, float]]:
    pairs = []
    for found in _PAIR.finditer(line):
        name, text = metric_name(found["name"]), found["value"]
        value = float(text.replace(",", ""))
        # `Loss 0.3` is a metric and `took 3` is not; nor are the counts that libraries log.
        plain = found["sign"] and not found["total"] and not (stderr and found["sign"] == ":" and text.isdigit())
        if plain or name == wanted or (_QUALITY.search(name) and (found["sign"] or not text.isdigit())):
            pairs.append((name, value / (float(found["total"] or 1) or 1)))
    return pairs


def _json_pairs(line: str) -> list[tuple[str, float]]:
    if not line.lstrip().startswith('{"'):
        return []
    try:
        return list(_flatten(json.loads(line, parse_int=float), ""))
    except (ValueError, RecursionError):
        return []


def _flatten(data: dict[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}/")
        elif isinstance(value, float) or (isinstance(value, str) and re.fullmatch(_NUMBER, value, re.I)):
            yield metric_name(prefix + key), float(str(value).replace(",", ""))
