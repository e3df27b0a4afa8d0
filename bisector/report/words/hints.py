"""What a "no difference" adds: each harmless difference, with the option that would bisect it."""

import re
import shlex
from collections.abc import Iterator

from bisector.judges.harmless import Harmless
from bisector.judges.measures import Cost
from bisector.report.words.symptoms import note_on_values, result_words, run_words
from bisector.report.words.text import flag, say, sentences
from bisector.verdict import Advice, Flag, Text

_MOST_WORDS, _LONGEST_PATTERN, _LONGEST_LINE = 5, 50, 100


def _bad_if(line: str) -> Text:
    """With the line's longest stretch of plain words, which needs no escaping."""
    words = max(re.findall(r"[^\W\d][\w :,-]*\w", re.sub(r"<\w+>", "|", line)), key=len, default=line)
    pattern = words[:_LONGEST_PATTERN].strip()
    return Text((Flag(Advice("bad_if", pattern), f"--bad-if {shlex.quote(pattern)}"),))


def _opening(version: str) -> str:
    """At the start of a sentence. A package's name keeps its case."""
    return re.sub("^the ", "The ", version)


def hints(found: Harmless, good: str, bad: str) -> Iterator[Text]:
    opening = _opening(bad)
    if found.fails_while_exiting:
        yield say(
            "{bad} crashes or hangs while exiting, after the repro has ended: {--judge crash} finds where.", bad=opening
        )
    if found.undeclared:
        yield sentences(f"{opening} imports only with {', '.join(found.undeclared)}, which it does not declare.")
    for site, gained in found.reworded.items():
        words = ", ".join(f"`{word}`" for word in gained[:_MOST_WORDS])
        change = (
            say("has gained {words}: {option} finds where", words=words, option=_bad_if(gained[0])) if gained else None
        )
        yield say("What {bad} prints at {site} {change}.", bad=bad, site=site, change=change or "is worded otherwise")
    yield from _at_the_same_seed(found, good, bad) if found.results.pairs else ()
    for measure, old, new in found.shifts:
        if isinstance(measure, Cost):
            option = Text((flag(f"--judge {measure.kind}"),))
            yield sentences(f"{opening} takes {new / old:.1f} times the {measure.kind}:", option, "finds where.")
        else:
            yield sentences(f"Beyond its noise, {measure.symptom.series} goes from {old:.3g} to {new:.3g}.")


def _at_the_same_seed(found: Harmless, good: str, bad: str) -> Iterator[Text]:
    old, new = found.results.pairs[0]
    if judge := found.exact_change:
        cause = "as rounding would have it"
        if found.results.differences_by_seed[0]:
            cause = "which may be other random numbers, or a change that no measure here sees"
        contrast = f"{bad} {run_words(judge, new)}{note_on_values(judge, [new])} and {good} {run_words(judge, old)}"
        yield say(
            "At the same seed, {contrast}, {cause}: {--judge change} finds where.", contrast=contrast, cause=cause
        )
    if banner := found.changed_banner:
        yield sentences(
            f"In what a library prints, {bad} {result_words(banner, new)} and {good} {result_words(banner, old)}."
        )
    if warning := found.new_warning:
        yield sentences(f"{_opening(bad)} has a new warning, `{warning}`:", _bad_if(warning), "finds where.")
    if line := found.new_library_line:
        yield sentences(f"A library prints a new line, `{line[:_LONGEST_LINE]}`:", _bad_if(line), "finds where.")
