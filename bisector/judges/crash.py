"""The crash judge: a version is bad when it fails the way that the bad one does."""

import re
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import lru_cache

from bisector import tuning
from bisector.judges.events import EventJudge
from bisector.judges.judge import Rank
from bisector.metrics import lines, masks
from bisector.runs.exact import Runs
from bisector.trial import Failure, Observation
from bisector.verdict import Symptom

_PATHS_AND_NUMBERS = re.compile(r"""[\w.\-]*(?:/[\w.\-+]+){2,}|0x[0-9a-f]+|(?<![a-z_])\d+(?:\.\d+)?(?:e[-+]?\d+)?""")
_TYPES = re.compile(r"\w*[\[({]|\bNone\b")
_QUOTED = re.compile(r"""['"`]([a-z_][\w.]*)['"`]""")
_WHOLE_RUN = Symptom("failure")


def _values(failure: Failure) -> str:
    """What a failed assert compared. pytest puts that in the message."""
    return masks.masked(failure.message if failure.message.startswith("assert ") else failure.values)


def _same_values(one: Failure, other: Failure) -> bool:
    a, b = _values(one), _values(other)
    return not a or not b or lines.same_line(a, b)


@lru_cache(maxsize=4096)
def same_failure(one: Failure, other: Failure) -> bool:
    """Whether two releases fail for one reason, although paths, line numbers and some words may have changed."""
    if (one.kind, one.frame) != (other.kind, other.frame):
        return False
    if one.origin and other.origin and one.origin != other.origin:
        return False
    # One assert can fail for two reasons: a tuple for a list, or wrong numbers.
    if _values(one) and _values(other):
        return set(_TYPES.findall(_values(one))) == set(_TYPES.findall(_values(other)))
    a, b = (_PATHS_AND_NUMBERS.sub("", failure.message.lower()) for failure in (one, other))
    if re.sub(r"\s", "", a) == re.sub(r"\s", "", b):
        return True
    # "no attribute 'x'" and "no attribute 'y'" are nearly the same text but different failures.
    if set(_QUOTED.findall(a)) != set(_QUOTED.findall(b)):
        return False
    matcher = SequenceMatcher(None, re.findall(r"\w+", a), re.findall(r"\w+", b), autojunk=False)
    return matcher.ratio() >= tuning.SAME_MESSAGE_WORDS


def commonest_failure(runs: Runs) -> Failure | None:
    failures = [run.failure for run in runs if run.status == "failed" and run.failure]
    return max(dict.fromkeys(failures), key=lambda one: sum(same_failure(one, f) for f in failures), default=None)


@dataclass(frozen=True, kw_only=True)
class CrashJudge(EventJudge):
    """Watches for the failure `signature`: of the whole run, or of the symptom's test. Other failures say nothing."""

    signature: Failure
    # Only an assert that compared the very same values counts.
    needs_same_values: bool = False
    name: str = "crash"
    symptom: Symptom = _WHOLE_RUN
    rank: Rank = Rank.FAILURE

    def failure(self, run: Observation) -> Failure | None:
        if self.symptom.test is not None:
            return run.tests.get(self.symptom.test)
        return run.failure if run.status == "failed" else None

    def shows(self, run: Observation) -> bool | None:
        failure = self.failure(run)
        if failure is None:
            passed = run.status == "passed" if self.symptom.test is None else self.symptom.test in run.tests
            return False if passed else None
        if not same_failure(self.signature, failure):
            return None
        return not self.needs_same_values or _same_values(self.signature, failure)

    def is_like(self, run: Observation, runs: Runs, others: Runs) -> bool:
        failure, usual = self.failure(run), self._shared_failure(runs)
        return failure is None or usual is None or _same_values(usual, failure)

    def _shared_failure(self, runs: Runs) -> Failure | None:
        """The failure that all of the runs have, down to the values that an assert compared."""
        first, *others = map(self.failure, runs)
        return first if first and all(other and _same_values(first, other) for other in others) else None

    def with_finer_distinction(self, good: Runs, bad: Runs) -> "CrashJudge | None":
        """The same assert may fail on other values in each."""
        one, other = self._shared_failure(good), self._shared_failure(bad)
        if self.needs_same_values or not one or not other or len(good) < 2 or _same_values(one, other):
            return None
        return replace(self, signature=other, needs_same_values=True)


def failing_tests(good: Runs, bad: Runs) -> list[CrashJudge]:
    """A judge for each test that passes on the good end and does not on the bad one."""
    passing = {name for run in good for name, failure in run.tests.items() if failure is None}
    failures: dict[str, Failure] = {}
    for run in bad:
        for name, failure in run.tests.items():
            if failure and name in passing:
                failures.setdefault(name, failure)
    ordered = sorted(failures, key=lambda name: (failures[name].kind == "skipped", name))
    return [CrashJudge(signature=failures[name], symptom=Symptom("failure", test=name)) for name in ordered]
