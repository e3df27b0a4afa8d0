"""What a run printed, by the place in the repro that printed it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from bisector.judges.evidence import Runs
from bisector.metrics import lines, values
from bisector.metrics.values import Key, Lines
from bisector.trial import Observation

# The place that stands for what libraries print.
LIBRARY = "the library"
_MOST_QUOTED = 110


def places(runs: Runs) -> list[str]:
    return list(dict.fromkeys(place for run in runs if run.output for place in run.output.own))


def printed(run: Observation, place: str) -> Lines | None:
    if run.output is None or run.status != "passed":
        return None
    return run.output.library if place == LIBRARY else run.output.own.get(place, ())


def quoted(shown: Sequence[str], beside: Sequence[str] = ()) -> str:
    """What a run prints, from the first line that is not in `beside`."""
    start = next((n for n, (a, b) in enumerate(zip(shown, beside, strict=False)) if not lines.same_line(a, b)), None)
    if start is None and len(shown) != len(beside) and shown and beside:
        return f"prints {len(shown)} lines" if len(shown) > 1 else f"prints only `{shown[0][:_MOST_QUOTED]}`"
    text = " ".join(" ".join(shown[start or 0 :]).split())
    if len(text) > _MOST_QUOTED:
        other = " ".join(" ".join(beside[start or 0 :]).split())
        parts = next((n for n, (a, b) in enumerate(zip(text, other, strict=False)) if a != b), 0)
        skipped = parts - 30 if parts > _MOST_QUOTED - 30 else 0
        text = f"{'...' if skipped else ''}{text[skipped : skipped + _MOST_QUOTED]}..."
    return f"prints `{text}`" if text else "prints nothing there"


@lru_cache(maxsize=4096)
def worded_as(shown: Lines, other: Lines) -> Lines:
    """The lines whose words are those of a line of `other`. A library's lines that come and go are banners."""
    known = set(map(values.words, other))
    return tuple(line for line in shown if values.words(line) in known)


@dataclass(frozen=True)
class Place:
    """Its values are named by their labels in `reference`, which is what one run of the good end printed there."""

    name: str
    reference: Lines

    def lines(self, run: Observation) -> Lines | None:
        shown = printed(run, self.name)
        return worded_as(shown, self.reference) if shown and self.name == LIBRARY else shown

    def facts(self, run: Observation) -> Mapping[Key, str] | None:
        if (shown := self.lines(run)) is None:
            return None
        facts = values.facts(shown, self.reference)
        if self.name != LIBRARY:
            return facts
        return {key: token for key, token in facts.items() if key[1] != values.COUNT and values.is_plain(token)}

    def quote(self, run: Observation, key: Key) -> str | None:
        """The line that holds a value."""
        shown = self.lines(run) or ()
        value = values.values(shown, self.reference).get(key)
        return " ".join(shown[value.line].split()) if value else None
