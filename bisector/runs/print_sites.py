"""What a run printed, by print site: the line of the repro that printed it, such as `train.py:12`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from bisector.metrics import values
from bisector.metrics.values import Key, Lines
from bisector.runs.exact import Runs
from bisector.trial import Observation
from bisector.verdict import Symptom

# The one site that stands for all that libraries print.
LIBRARY = "the library"


def site_names(runs: Runs) -> list[str]:
    return list(dict.fromkeys(site for run in runs if run.output for site in run.output.own))


def printed(run: Observation, site: str) -> Lines | None:
    if run.output is None or run.status != "passed":
        return None
    return run.output.library if site == LIBRARY else run.output.own.get(site, ())


@lru_cache(maxsize=4096)
def worded_as(shown: Lines, other: Lines) -> Lines:
    """The lines whose words are those of a line of `other`. This drops a library's lines that come and go."""
    known = set(map(values.words, other))
    return tuple(line for line in shown if values.words(line) in known)


@dataclass(frozen=True)
class PrintSite:
    name: str
    # What one run of the good version printed there. Its labels name the values of every other run.
    reference: Lines

    @property
    def symptom(self) -> Symptom:
        return Symptom("output", site=self.name)

    def lines(self, run: Observation) -> Lines | None:
        shown = printed(run, self.name)
        return worded_as(shown, self.reference) if shown and self.name == LIBRARY else shown

    def located_values(self, run: Observation) -> Mapping[Key, values.Value]:
        return values.values(self.lines(run) or (), self.reference)

    def values(self, run: Observation) -> Mapping[Key, str] | None:
        """As text, by label and position. Of the repro's own lines, how many there are is a value too."""
        if (shown := self.lines(run)) is None:
            return None
        found = values.facts(shown, self.reference)
        if self.name != LIBRARY:
            return found
        return {key: token for key, token in found.items() if key[1] != values.COUNT and values.is_plain(token)}
