"""Saying early that a bisection will take long, and which --stop-after would shorten it."""

from bisector.judges import shared_steps
from bisector.report.outlook import Outlook
from bisector.report.words.prefixes import seconds_for, stop_after
from bisector.report.words.text import duration, say, sentences
from bisector.runs.exact import RunsByCandidate
from bisector.spec import Spec
from bisector.verdict import Text

_LONG_SECONDS = 1800
# Before that, the first run may only be slow to start.
_FIRST_RUN_SECONDS = 90


def long_wait(spec: Spec, left: Outlook | None, by_release: RunsByCandidate, running: float) -> Text | None:
    """`running` is the seconds of the longest run that is under way."""
    spent = sum(run.seconds for runs in by_release.values() for run in runs.exact if not run.reused) + running
    if left is None or left.seconds + spent <= _LONG_SECONDS:
        return None
    if left.is_lower_bound:
        if running < _FIRST_RUN_SECONDS:
            return None
        opening = f"The first run has taken {duration(running)} so far, so expect at least {duration(left.seconds)}."
        offer = say("If a difference would show early, ask again with {option}.", option=stop_after("1m"))
        return sentences(opening, None if spec.stop_after else offer)
    return sentences(f"At this pace the search takes about {duration(left.seconds)} more.", _offer(spec, by_release))


def _offer(spec: Spec, by_release: RunsByCandidate) -> Text | None:
    good, bad = (
        next((run for run in by_release[end].exact if not run.trial.seed and run.steps), None) if end else None
        for end in (spec.good, spec.bad)
    )
    run = good or bad
    if not (run and run.steps):
        return None
    if good and bad:
        enough, why = shared_steps.length_that_shows_a_difference(spec, good, bad), "The ends already differ in {}"
    else:
        enough = shared_steps.length_of_half_the_progress(run)
        why = "The first run has made half of its progress in {}"
    if enough is None or 2 * enough.steps > run.steps.count:
        return sentences("The curves show no early difference that a shorter run could find.") if good and bad else None
    return say(
        "{why} within {steps:,} steps, so {option} may do: about {one} a run in place of {whole}.",
        why=why.format(enough.series),
        steps=enough.steps,
        option=stop_after(enough.steps),
        one=duration(seconds_for(enough.steps, run)),
        whole=duration(run.seconds),
    )
