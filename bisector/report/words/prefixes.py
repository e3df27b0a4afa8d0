"""What is said of a prefix of the training: that a verdict rests on it, and what a longer one would cost."""

from bisector.judges import ends, events, identical, shared_steps
from bisector.judges.all_clear import AllClear
from bisector.report.words.reasons import Ends, words
from bisector.report.words.text import cannot_tell, duration, flag, say, sentences
from bisector.runs.exact import Runs
from bisector.search.ends import AgreeSoFar
from bisector.spec import Spec
from bisector.trial import OPTIMIZER, Observation, Prefix
from bisector.verdict import Text

# A failed guess should cost little beside the next one.
_LONGER = 5
_HANGS = "Raise {--timeout} or, if it hangs on both, try another {--good}."
_NO_STEPS = "{--stop-after} found no steps: no optimizer, and no loss that is printed or logged to a tracker."


def stop_after(length: int | str) -> Text:
    return Text((flag(f"--stop-after {length}"),))


def first_steps(prefix: Prefix) -> str:
    steps = "step" if prefix.steps == 1 else f"{prefix.steps:,} steps"
    return f"the first {steps}" + ("" if prefix.counter in (OPTIMIZER, None) else f" of {prefix.counter}")


def rests_on(prefix: Prefix) -> str:
    why = "Both ends timed out, so all" if prefix.after_time_out else "All"
    return f"{why} of this is in {first_steps(prefix)}."


def not_stopped(spec: Spec, runs: Runs) -> list[Text]:
    """A note, if --stop-after was given and had no effect."""
    passed = [run for run in runs if run.status == "passed"]
    if not (spec.stop_after and passed):
        return []
    if counts := [run.steps.count for run in passed if run.steps]:
        return [say("Every run ended by itself, after at most {most:,} steps, so it ran whole.", most=max(counts))]
    return [sentences(say(_NO_STEPS), "So every run ran whole.")]


def seconds_for(steps: int, run: Observation) -> float:
    """At the pace of a run that has counted its steps."""
    assert run.steps
    return run.steps.start + (run.seconds - run.steps.start) * steps / max(1, run.steps.count)


@words.register
def _(reason: AgreeSoFar, of: Ends) -> Text:
    runs = [run for end in (of.good, of.bad) for run in (*end.runs, *end.repeats)]
    slowest = max((run for run in runs if run.was_stopped), key=lambda run: run.seconds)
    longer = shared_steps.round_length(_LONGER * reason.prefix.steps)
    seconds = seconds_for(longer, slowest)
    return sentences(
        of.cannot_tell(
            "{good} and {bad} {agree} in {first}, and the training goes on after that.",
            agree=_agreement(reason),
            first=first_steps(reason.prefix),
        ),
        words(reason.alike, of) if isinstance(reason.alike, events.BothShowIt) else None,
        say(
            "Try {longer} next: about {one} a run, and {all} for as many runs as these.",
            longer=stop_after(longer),
            one=duration(seconds),
            all=duration(seconds * len(runs)),
        ),
        say("That needs a longer {--timeout}.") if seconds > of.spec.timeout else None,
    )


def _agreement(reason: AgreeSoFar) -> str:
    if not isinstance(reason.alike, AllClear):
        return "behave alike"
    numbers = reason.alike.alike
    if numbers is None or (isinstance(numbers, identical.Identical) and not numbers.results.counted):
        return "give no result to compare, and no error,"
    return (
        "are identical at the same seed" if isinstance(numbers, identical.Identical) else "do not differ beyond noise"
    )


@words.register
def _(reason: ends.BothTimeOut, of: Ends) -> Text:
    good, bad = of.good.runs[0], of.bad.runs[0]
    opening = cannot_tell(
        "both ends time out: {good} was {it}.", good=of.name(of.good), it=good.failure and good.failure.message
    )
    if not (shared := shared_steps.shared_steps(good, bad)) or not (good.steps and bad.steps):
        unseen = say(_NO_STEPS) if of.spec.stop_after and not good.steps else None
        return sentences(opening, unseen, of.other_ends(_HANGS, "Raise {--timeout}."))
    reached = of.each(*(f"reached step {steps.count:,}" for steps in (good.steps, bad.steps)))
    if stalled := [of.name(end) for end in (of.good, of.bad) if shared_steps.has_stalled(end.runs[0])]:
        hangs = f"Then {' and '.join(stalled)} took no step for most of the time."
        return sentences(
            opening,
            f"{reached}.",
            hangs,
            of.other_ends(
                "Try another {--good} if that is a hang, or raise {--timeout}.",
                "If that is no hang, raise {--timeout}.",
            ),
        )
    if shared_steps.may_differ(of.spec, good, bad):
        advice = say("Raise {--timeout}, or pass {shorter}.", shorter=stop_after(max(1, shared // 2)))
        return sentences(opening, f"{reached}.", advice)
    slower = min(good, bad, key=lambda run: run.steps.count if run.steps else 0)
    longer = shared_steps.round_length(2 * shared)
    return sentences(
        opening,
        f"{reached}, and their curves start alike in the {shared:,} steps that they share.",
        say(
            "Raise {--timeout} to see more: {longer} takes about {one} a run.",
            longer=stop_after(longer),
            one=duration(seconds_for(longer, slower)),
        ),
    )
