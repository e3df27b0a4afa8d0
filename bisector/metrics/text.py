"""Metrics in what a script prints."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from bisector.metrics.lines import last_digit
from bisector.metrics.names import better_by_name, is_metric
from bisector.spec import metric_name

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_BAR = re.compile(r"\d+%\||it/s|s/it|\d/\d+ (\[[=>.]+\]|━)")
RANK = re.compile(r"\brank[ :=]?\s?(\d+)|^\[(\d+)\]:? ", re.I)
_NUMBER = r"[-+]?(?:(?:\d{1,3}(?:,\d{3})+\.\d+|\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_QUALIFIER = (
    r"train(?:ing)?|val(?:id(?:ation)?)?|test|eval|dev|avg|average|mean|best|final|total|running"
    r"|gen(?:erator)?|disc(?:riminator)?|[dg]"
)
_PAIR = re.compile(
    rf"""(?<![\w./@-])
    (?P<name>(?:(?:{_QUALIFIER}|\w+'s)\ ){{0,2}}[^\W\d][\w./@-]{{0,80}}+(?:\^2|\([\w()]{{1,12}}\))?)
    (?:['"]?\ *(?P<sign>[=:])[\ \t]*|[\ \t]+)
    (?:(?:tensor|array|(?:np\.)?float\d+)\((?P<list>\[+)?|['"])?
    (?P<value>(?>{_NUMBER}))(?(list)\])
    (?:/(?P<total>\d+))?
    (?![\w/]|[.:-]\d|%\|)""",
    re.I | re.X,
)
_WORD_BEFORE = re.compile(rf"(?<![\w-])((?:(?:{_QUALIFIER}) ){{0,2}}[\w-]{{1,40}})\)? $", re.I)
_WARNING = re.compile(r"Warning: |^\W*(?:[\d:,. -]+\W*)?(?:WARN(?:ING)?\b|W\d{4} )|^\W*warning:", re.I)
_STEPS = [
    re.compile(rf"(?<![a-z])(?:{words})['\"]?[ =:#]*[\[(]? *(\d{{1,15}})(?![\d.]*[1-9])", re.I)
    for words in ("global_step", r"step|iter(?:ation)?|batch(?:_idx)?|update", "epoch|round|episode")
] + [re.compile(r"^\[?(\d{1,15})(?=\]\s|:?\t)")]
_LABEL_WORD = re.compile(r"(?<![\w.])[^\W\d_][\w-]*")
_NOT_A_LABEL = re.compile(
    r"(global_)?steps?|epochs?|iter(ation)?|it|batch(_idx)?|update|round|episode|rank\d*|seed|fold|info|debug|root|main"
    r"|of|at|in|the|after|s|ms|sec|[ap]m|i\d{4}|mon|tue|wed|thu|fri|sat|sun|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec"
)
_NAMED_TEXT = re.compile(r"""\w['"]?(?:=|: ?(?=['"]))['"]?([^\W\d][\w-]*)(?![\w(.])""")


class Reading(NamedTuple):
    """One value of a metric. `label` is what else its line calls itself, such as `[val]` or `adam:`."""

    name: str
    value: float
    step: int | None = None
    label: str = ""
    source: str = "printed"
    last_digit: float = 0.0
    percent: bool = False
    own: bool = True


def plain(line: str) -> str:
    return _COLOUR.sub("", line) if "\x1b" in line else line


def is_warning(line: str) -> bool:
    return bool(_WARNING.search(line))


def is_progress_bar(line: str) -> bool:
    return bool(_BAR.search(line))


def may_be_json(line: str) -> bool:
    return line.lstrip().startswith('{"')


class _Field(NamedTuple):
    """Where one metric stands in a line. It is a share if it has a `total`, as in `9/10`."""

    name: str
    value: slice
    total: slice | None
    last_digit: float
    percent: bool


class Layout(NamedTuple):
    """Where a line has its metrics and its step. If `step` is True, its digits decide which number that is."""

    fields: list[_Field]
    step: slice | bool = False
    label: str = ""
    source: str = "printed"

    def read(self, line: str) -> list[Reading]:
        fields, place, label, source = self
        step = None if place is False else _step(line) if place is True else int(line[place])
        readings = []
        for name, digits, total, digit, percent in fields:
            value = float(line[digits].replace(",", ""))
            if total:
                value /= float(line[total]) or 1
            readings.append(Reading(name, value, step, label, source, digit, percent))
        return readings


def read_line(line: str, wanted: str | None = None, stderr: bool = False) -> list[Reading]:
    """`wanted` is read even if its name is a step's."""
    line = plain(line)
    if not (pairs := _json_pairs(line)):
        return layout_of(line, wanted, stderr).read(line)
    if _quotes_code(line, stderr):
        return []
    step, label, source = (None, "", "bar") if is_progress_bar(line) else (_step(line), _label(line, 0), "printed")
    wanted_pairs = [(name, value) for name, value in pairs if name == wanted or is_metric(name)]
    return [Reading(name + _rank_suffix(line), value, step, label, source) for name, value in wanted_pairs]


def layout_of(line: str, wanted: str | None, stderr: bool) -> Layout:
    """Of a line that is not JSON and has no colour."""
    pairs = [] if _quotes_code(line, stderr) else _text_pairs(line, wanted, stderr)
    if not (pairs := [(name, found) for name, found in pairs if name == wanted or is_metric(name)]):
        return Layout([])
    suffix = _rank_suffix(line)
    fields = [
        _Field(
            name + suffix,
            slice(*found.span("value")),
            slice(*found.span("total")) if found["total"] else None,
            last_digit(found["value"]),
            line[found.end() :].lstrip().startswith("%"),
        )
        for name, found in pairs
    ]
    if is_progress_bar(line):
        return Layout(fields, source="bar")
    return Layout(fields, _place_of_step(line), _label(line, pairs[0][1].start()))


def _quotes_code(line: str, stderr: bool) -> bool:
    """As warnings and tracebacks do."""
    return is_warning(line) or (stderr and line.startswith(("  ", "Traceback")) and "|" not in line)


def _rank_suffix(line: str) -> str:
    ranked = RANK.search(line) if "[" in line or "rank" in line.lower() else None
    rank = int((ranked[1] or ranked[2])[:6]) if ranked and (ranked[1] or line.startswith(f"[{ranked[2]}]:")) else 0
    return f"@rank{rank}" if rank else ""


def _step_match(line: str) -> re.Match[str] | None:
    return next((found for pattern in _STEPS if (found := pattern.search(line))), None)


def _step(line: str) -> int | None:
    return int(found[1]) if (found := _step_match(line)) else None


def _place_of_step(line: str) -> slice | bool:
    """`epoch 2.0` gives a step and `epoch 2.5` does not, so it is looked for with zeros for all digits."""
    if (found := _step_match(zeroed := re.sub("[1-9]", "0", line))) is None:
        return False
    return True if re.match(r"[\d.]", zeroed[found.end() :]) else slice(*found.span(1))


def without_metrics(line: str) -> str:
    """With `#` for each metric's value and its step, since the curves speak for those."""
    if _json_pairs(line):
        return re.sub(rf"(?<=: )(?:{_NUMBER})(?=[,}}])", "#", line, flags=re.I)
    masked = line
    for name, found in reversed(_text_pairs(line, None, False)):
        if is_metric(name):
            masked = masked[: found.start("value")] + "#" + masked[found.end() :]
    if masked != line:
        for pattern in _STEPS:
            masked = pattern.sub(lambda found: found[0][: -len(found[1])] + "#", masked)
    return masked


def _label(line: str, start: int) -> str:
    """The words before the first metric, and the values of pairs such as `optimizer=adam`."""
    words = (
        word.lower() for word in _LABEL_WORD.findall(re.sub(r"\w+=", " ", line[:start])) + _NAMED_TEXT.findall(line)
    )
    kept = dict.fromkeys(word for word in words if not _NOT_A_LABEL.fullmatch(word) and word not in ("nan", "inf"))
    return "_".join(kept)[:60]


def _text_pairs(line: str, wanted: str | None, stderr: bool) -> list[tuple[str, re.Match[str]]]:
    pairs = []
    for found in _PAIR.finditer(line):
        name, text = metric_name(found["name"].replace("'s ", " ")), found["value"]
        # --metric may ask for it as plain `score`, or as `label/score`.
        if name == "score" and (wanted or "").rpartition("/")[2] != name:
            name = _kind_of_score(line[: found.start()])
        # `Loss 0.3` is a metric and `took 3` is not; nor are the counts that libraries log.
        signed = found["sign"] and not found["total"] and not (stderr and found["sign"] == ":" and text.isdigit())
        if signed or name == wanted or (better_by_name(name) and (found["sign"] or not text.isdigit())):
            pairs.append((name, found))
    return pairs


def _kind_of_score(before: str) -> str:
    """A higher score is better, but not a higher `RMSE score`."""
    kind = metric_name(found[1]) if (found := _WORD_BEFORE.search(before[-80:])) else ""
    return f"{kind}_score" if better_by_name(kind) == "lower" else "score"


def _json_pairs(line: str) -> list[tuple[str, float]]:
    if not may_be_json(line):
        return []
    try:
        return list(_flatten(json.loads(line, parse_int=float), ""))
    except (ValueError, RecursionError):
        return []


def _flatten(data: dict[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}/")
        elif (number := json_number(value)) is not None:
            yield metric_name(prefix + key), number


def json_number(value: object) -> float | None:
    """It may be quoted, as `json.dumps(..., default=str)` does to NumPy's."""
    is_one = isinstance(value, float) or (isinstance(value, str) and re.fullmatch(_NUMBER, value, re.I))
    return float(str(value).replace(",", "")) if is_one else None
