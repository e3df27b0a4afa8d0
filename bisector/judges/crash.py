"""The crash judge: a release is bad when it fails the way that the bad end does."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import lru_cache

from bisector.judges.events import EventJudge
from bisector.judges.evidence import Runs
from bisector.judges.judge import Rank
from bisector.judges.startup import advice
from bisector.metrics import lines, masks
from bisector.trial import Failure, Observation

_MOST_QUOTED = 140
_VARYING = re.compile(r"""[\w.\-]*(?:/[\w.\-+]+){2,}|0x[0-9a-f]+|(?<![a-z_])\d+(?:\.\d+)?(?:e[-+]?\d+)?""")
_TYPES = re.compile(r"\w*[\[({]|\bNone\b")
_QUOTED = re.compile(r"""['"`]([a-z_][\w.]*)['"`]""")


def _values(failure: Failure) -> str:
    """pytest puts them in the message."""
    return masks.masked(failure.message if failure.message.startswith("assert ") else failure.values)


def _same_values(one: Failure, other: Failure) -> bool:
    a, b = _values(one), _values(other)
    return not a or not b or lines.same_line(a, b)


@lru_cache(maxsize=4096)
def same_failure(one: Failure, other: Failure) -> bool:
    if (one.kind, one.frame) != (other.kind, other.frame):
        return False
    if one.origin and other.origin and one.origin != other.origin:
        return False
    # One assert can fail for two reasons: a tuple for a list, or wrong numbers.
    if _values(one) and _values(other):
        return set(_TYPES.findall(_values(one))) == set(_TYPES.findall(_values(other)))
    a, b = (_VARYING.sub("", failure.message.lower()) for failure in (one, other))
    if re.sub(r"\s", "", a) == re.sub(r"\s", "", b):
        return True
    # "no attribute 'x'" and "no attribute 'y'" are nearly the same text but different failures.
    if set(_QUOTED.findall(a)) != set(_QUOTED.findall(b)):
        return False
    # By words, so that one changed word in a short message counts, and a reworded clause in a long one does not.
    return SequenceMatcher(None, re.findall(r"\w+", a), re.findall(r"\w+", b), autojunk=False).ratio() >= 0.85


def commonest_failure(runs: Runs) -> Failure | None:
    failures = [run.failure for run in runs if run.status == "failed" and run.failure]
    return max(dict.fromkeys(failures), key=lambda one: sum(same_failure(one, f) for f in failures), default=None)


def brief(failure: Failure) -> str:
    """The log has the whole message; a verdict is one sentence."""
    return str(
        replace(failure, message=textwrap.shorten(failure.message or failure.values, _MOST_QUOTED, placeholder="..."))
    )


@dataclass(frozen=True, kw_only=True)
class CrashJudge(EventJudge):
    """Of the whole run, or of one `test`. If `exactly`, only an assert that compared the very same values counts."""

    signature: Failure
    test: str | None = None
    exactly: bool = False
    name: str = "crash"
    symptom: str = "failure"
    rank: Rank = Rank.FAILURE

    def failure(self, run: Observation) -> Failure | None:
        if self.test is not None:
            return run.tests.get(self.test)
        return run.failure if run.status == "failed" else None

    def shows(self, run: Observation) -> bool | None:
        failure = self.failure(run)
        if failure is None:
            passed = run.status == "passed" if self.test is None else self.test in run.tests
            return False if passed else None
        if not same_failure(self.signature, failure):
            return None
        return not self.exactly or _same_values(self.signature, failure)

    def words(self, run: Observation) -> str:
        failure, test = self.failure(run), f" {self.test}" if self.test else ""
        if failure is None:
            return f"passes{test}"
        if self.test and failure.kind in ("skipped", "unfinished"):
            return f"leaves {self.test} {failure.kind}"
        return f"fails{test} with {brief(failure)}"

    def is_like(self, run: Observation, runs: Runs, others: Runs) -> bool:
        failure, usual = self.failure(run), self.steady_failure(runs)
        return failure is None or usual is None or _same_values(usual, failure)

    def steady_failure(self, runs: Runs) -> Failure | None:
        """The failure that all of the runs share, down to the values that an assert compared."""
        first, *others = map(self.failure, runs)
        return first if first and all(other and _same_values(first, other) for other in others) else None

    def finer(self, good: Runs, bad: Runs) -> "CrashJudge | None":
        """The same assert may fail on other values in each."""
        one, other = self.steady_failure(good), self.steady_failure(bad)
        if self.exactly or not one or not other or len(good) < 2 or _same_values(one, other):
            return None
        return replace(self, signature=other, exactly=True)

    def remarks(self, runs: Runs) -> Sequence[str]:
        remarks = list(self.notes)
        variants = dict.fromkeys(failure.message for run in runs if (failure := self.failure(run)) and self.shows(run))
        if len(variants) > 1:
            remarks.append("These messages count as one failure: " + " | ".join(list(variants)[:6]))
        if hint := advice(self.signature):
            remarks.append(hint)
        return remarks


def failing_tests(good: Runs, bad: Runs) -> list[CrashJudge]:
    """A judge for each test that passes on the good end and does not on the bad one."""
    passing = {name for run in good for name, failure in run.tests.items() if failure is None}
    failures: dict[str, Failure] = {}
    for run in bad:
        for name, failure in run.tests.items():
            if failure and name in passing:
                failures.setdefault(name, failure)
    ordered = sorted(failures, key=lambda name: (failures[name].kind == "skipped", name))
    return [CrashJudge(signature=failures[name], test=name, symptom=f"test {name}") for name in ordered]
