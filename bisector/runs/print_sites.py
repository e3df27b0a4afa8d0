"""What a run printed, by print site: the line of the repro that printed it, such as `train.py:12`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from bisector.metrics.values import COUNT, Key, Lines, Value, facts, is_plain, values, words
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
    """The lines that have the words of a line of `other`, whatever their values."""
    known = set(map(words, other))
    return tuple(line for line in shown if words(line) in known)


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

    def located_values(self, run: Observation) -> Mapping[Key, Value]:
        """Each with the number of the line that holds it."""
        return values(self.lines(run) or (), self.reference)

    def printed_values(self, run: Observation) -> Mapping[Key, str] | None:
        """As text, by (the word before it, its position among those with that word)."""
        if (shown := self.lines(run)) is None:
            return None
        found = facts(shown, self.reference)
        if self.name != LIBRARY:
            return found
        # The key (word, COUNT) holds how many values follow that word. A library's chatter may change that freely.
        return {key: token for key, token in found.items() if key[1] != COUNT and is_plain(token)}
