"""Why comparing the good and the bad version left nothing to search: a sentence for each `Reason`, with a next step."""

import difflib
import math
from dataclasses import dataclass
from functools import singledispatch

from bisector.judges import (
    all_clear,
    change,
    ends,
    events,
    identical,
    level,
    pattern,
    random_words,
    same_seed,
    setup_failures,
    symptoms,
)
from bisector.judges.comparison import End, Reason
from bisector.judges.crash import commonest_failure
from bisector.metrics.values import COUNT
from bisector.report.words import stored
from bisector.report.words.hints import hints
from bisector.report.words.remedies import for_left_out, possible_remedy, remedy
from bisector.report.words.symptoms import (
    brief,
    describe,
    described,
    note_on_values,
    quoted,
    result_words,
    run_words,
    title,
    value_words,
    why_untestable,
)
from bisector.report.words.text import cannot_tell, counted, named, say, sentences
from bisector.search import ends as stage
from bisector.spec import BAD_LOCK, GOOD_LOCK, Spec
from bisector.trial import Failure
from bisector.tuning import EXCLUDED_CRASH_RATE
from bisector.verdict import Text

_MOST_SERIES, _MOST_PINS, _LAST_LINES = 20, 10, 4
_MAKE_IT_REPEAT = "To compare exact values, seed all of the repro's generators and use deterministic algorithms."
_OTHER_RANGE = (
    "Both are good or both are bad, so try a wider range, or a narrower one if it broke and was fixed in between."
)
_IN_A_GATE = {GOOD_LOCK: "the base's lock", BAD_LOCK: "the new lock"}
_ONLY_NEW = "If the code needs the upgrade, there is nothing to compare it with: judge this one by hand."
_MEND_IT = "Mend the repro, or its options; the check means something only if it passes with the base's lock."
_OTHER_BASELINE = "Give the watch a baseline on which the repro works, or add a watch with a mended repro."
# The sentences that need no more than the names of the ends.
_CANNOT_TELL: dict[type[Reason], str] = {
    ends.MostlySkipped: "{bad} is mostly skipped.",
    ends.FailsUnlikeAnyJudge: "{bad} fails in a way that the good end does not, but no judge can follow it.",
    ends.MetricOnlyOnBadEnd: "{good} does not report {spec.metric}. See its log, or choose another {--metric}.",
    all_clear.NoMetric: "the repro reports no metric on both ends. Print one as `loss=0.3`, or assert on it.",
    all_clear.AllTestsSkipped: "every test is skipped on {bad}. See its log.",
    change.TooFewFinish: "too few runs of the ends finish. See their logs.",
    change.NumbersDoNotRepeat: "{good} gives other numbers on each run of one seed. " + _MAKE_IT_REPEAT,
    stage.TooFewRuns: "{spec.max_runs} runs were too few to compare the ends. Raise {--max-runs}.",
    stage.NoGoodRelease: (
        "no release tried, back to {good}, does better than {bad}. If you know a good one, pass it as {--good}."
    ),
}


@dataclass(frozen=True)
class Ends:
    spec: Spec
    good: End
    bad: End

    def name(self, end: End) -> str:
        return (self.spec.gate and _IN_A_GATE.get(end.id)) or named(self.spec.package, end.id)

    @property
    def are_given(self) -> bool:
        """In a gate and in a watch, nobody chooses the two."""
        return self.spec.gate or self.spec.ends_only

    def other_ends(self, template: str, in_a_gate: str = "", **values: object) -> Text:
        """Advice to choose other ends. A gate has advice of its own only where the good end is at fault."""
        in_a_watch = in_a_gate and _OTHER_BASELINE
        return self.say(in_a_gate if self.spec.gate else in_a_watch if self.spec.ends_only else template, **values)

    @property
    def other_bad(self) -> Text:
        return self.other_ends("Try another {--bad}, or have the repro print what is wrong.")

    @property
    def other_range(self) -> Text:
        return Text() if self.spec.locks or self.are_given else say(_OTHER_RANGE)

    def say(self, template: str, **values: object) -> Text:
        """`good` and `bad` are their names."""
        return say(template, spec=self.spec, good=self.name(self.good), bad=self.name(self.bad), **values)

    def cannot_tell(self, template: str, **values: object) -> Text:
        return cannot_tell("{reason}", reason=self.say(template, **values))

    def each(self, good_did: str, bad_did: str) -> str:
        return f"{self.name(self.good)} {good_did} and {self.name(self.bad)} {bad_did}"


def _as_given(of: Ends) -> str:
    return of.name(of.good) + ("" if of.are_given else ", given as good,")


def _failure(end: End) -> Failure:
    failure = commonest_failure(end.runs)
    assert failure
    return failure


@singledispatch
def words(reason: Reason, of: Ends) -> Text:
    return of.cannot_tell(_CANNOT_TELL[type(reason)])


@words.register
def _(reason: ends.UntestableEnd, of: Ends) -> Text:
    end, option = (of.good, say("{--good}")) if reason.role == "good" else (of.bad, say("{--bad}"))
    why = stored.read(why_untestable(end.runs, None).rstrip(".")) if end.runs[0].failure else "it was skipped"
    who = of.name(end) if of.are_given else f"the {reason.role} end, {of.name(end)},"
    opening = cannot_tell("{who} is untestable: {why}.", who=who, why=why)
    return sentences(opening, of.other_ends("Try another {option}.", option=option))


@words.register
def _(reason: setup_failures.CannotStart, of: Ends) -> Text:
    left_out = for_left_out(of.spec, reason.run) if reason.cause.problem == setup_failures.Problem.NO_FILE else None
    last_lines = reason.run.output.last_lines[-_LAST_LINES:] if reason.run.output else ()
    return sentences(
        of.say("The repro cannot start: on {good} it fails with {failure}.", failure=str(reason.run.failure)),
        left_out or remedy(reason.cause),
        f"Its log ends with: {' | '.join(map(str.strip, last_lines))}" if last_lines else None,
    )


@words.register
def _(reason: ends.UnknownMetric, of: Ends) -> Text:
    metric = of.spec.metric or ""
    nearest = sorted(reason.reported, key=lambda name: (-difflib.SequenceMatcher(None, metric, name).ratio(), name))
    example = f"`{metric if metric.isidentifier() else 'name'}=0.3`"
    found = (
        f"It reported: {', '.join(nearest[:_MOST_SERIES])}. Name one of those, or print yours as {example}."
        if nearest
        else f"It reported no metric; print it as {example}."
    )
    return sentences(f"The repro never reported a metric named {metric!r}.", found)


@words.register
def _(reason: ends.GoodEndLacksAnApi, of: Ends) -> Text:
    failure = _failure(of.good)
    return sentences(
        of.cannot_tell("{it} cannot run the repro: it fails with {failure}.", it=_as_given(of), failure=brief(failure)),
        possible_remedy(failure) or of.other_ends("Choose a {--good} that has what the repro uses.", _ONLY_NEW),
    )


@words.register
def _(reason: ends.EndsSwapped, of: Ends) -> Text:
    failure = _failure(of.good)
    if of.are_given:
        opening = of.cannot_tell("{good} fails with {it}, and {bad} passes.", it=brief(failure))
        return sentences(opening, of.other_ends("", _ONLY_NEW))
    return sentences(
        of.say("The ends look swapped: {good}, given as good, fails with {it}, and {bad} passes.", it=brief(failure)),
        say("Swap {--good} and {--bad}, or choose a {--good} that can run the repro."),
        possible_remedy(failure),
    )


@words.register
def _(reason: ends.NeitherPasses, of: Ends) -> Text:
    one, other = _failure(of.good), _failure(of.bad)
    template = "neither end passes: {good} fails with {one}, and {bad} with {other}."
    return sentences(
        of.cannot_tell(template, one=brief(one), other=brief(other)),
        possible_remedy(one) or of.other_ends("Choose a {--good} that can run the repro.", _MEND_IT),
        for_left_out(of.spec, of.good.runs[0]),
    )


@words.register
def _(reason: ends.BothFail, of: Ends) -> Text:
    failure = _failure(of.good)
    step = possible_remedy(failure) or of.other_ends(
        "If that is the bug, try another {--good}, or leave it out; if not, see the log and mend the repro.", _MEND_IT
    )
    if reason.values_differ and not of.spec.ends_only:
        template = "On {bad} it is {other}. To bisect that difference, print the values in place of the assert."
        step = of.say(template, other=brief(_failure(of.bad)))
    return sentences(
        of.say("Both ends are bad: {good} and {bad} fail with {failure}.", failure=brief(failure)),
        step,
        for_left_out(of.spec, of.good.runs[0]),
    )


@words.register
def _(reason: all_clear.BothDiverge, of: Ends) -> Text:
    opening = of.say("Both ends are bad: on {good} and on {bad}, {name} ends as NaN or infinity.", name=reason.series)
    return sentences(opening, of.other_ends("Try another {--good}, or mend the repro.", _MEND_IT))


@words.register
def _(reason: all_clear.CutOffOutputDiffers, of: Ends) -> Text:
    template = "the ends differ in what could not be kept: {what}. Print less, or choose one series with {--metric}."
    return cannot_tell(template, what=reason.what)


@words.register
def _(reason: all_clear.AllClear, of: Ends) -> Text:
    alike = words(reason.alike, of) if reason.alike else None
    if reason.harmless is None:
        return sentences(alike)
    template = "{runs} clean runs of {bad} exclude a crash rate of {rate:.0%}."
    if reason.looked_deterministic:
        template = (
            "{runs} runs of {bad} gave the same numbers at different seeds, and no random number was seen to be drawn. "
            "If it fails only now and then, try {--no-shortcuts}."
        )
    crashes = of.say(template, runs=len(of.bad.passed), rate=EXCLUDED_CRASH_RATE)
    found = list(hints(reason.harmless, of.name(of.good), of.name(of.bad)))
    if alike:
        return sentences(alike, crashes, *found)
    return sentences(of.say("Both ends are good: {good} and {bad} pass, and"), crashes, *found or [of.other_bad])


@words.register
def _(reason: identical.Identical, of: Ends) -> Text:
    results, run = reason.results, reason.results.pairs[0][1]
    rounding = "" if identical.are_exactly_equal(results) else ", but for rounding"
    opening = f"{of.name(of.good)} and {of.name(of.bad)} pass, and are identical at the same seed{rounding}"
    numbers = (one for one in results.counted if one.number(run) is not None and not (one.key and one.key[1] == COUNT))
    if (shown := next(numbers, None)) is None:
        return sentences(f"Both ends are good: {opening}.", of.other_bad)
    seeds = counted(len(results.pairs), "seed")
    return sentences(f"{opening}: each {result_words(shown, run)} at seed 0 ({seeds} compared).", of.other_range)


@words.register
def _(reason: change.ExactlyEqual, of: Ends) -> Text:
    return sentences(of.say("{good} and {bad} are identical at the same seed."), of.other_ends("Try a wider range."))


@words.register
def _(reason: change.OutputDoesNotRepeat, of: Ends) -> Text:
    return cannot_tell("the {it} is another on each run of one seed. " + _MAKE_IT_REPEAT, it=title(reason.symptom))


@words.register
def _(reason: change.DiffersInSomeRuns, of: Ends) -> Text:
    return of.cannot_tell("{bad} differs in the {it} in some runs only. " + _MAKE_IT_REPEAT, it=title(reason.symptom))


@words.register
def _(reason: events.TooRare | events.BothShowIt, of: Ends) -> Text:
    judge = reason.judge
    facts = of.each(described(judge, of.good.usable(judge)), describe(judge, of.bad.usable(judge)))
    if isinstance(reason, events.TooRare):
        return cannot_tell("the symptom is too rare: {facts}.", facts=facts)
    return sentences(f"Both ends are bad: {facts}.", of.other_ends("Try another {--good}.", _MEND_IT))


@words.register
def _(reason: pattern.NeitherPatternMatches | pattern.PatternsSwapped | pattern.GoodByThePatterns, of: Ends) -> Text:
    facts = of.each(*(run_words(reason.judge, end.runs[0]) for end in (of.good, of.bad)))
    if isinstance(reason, pattern.NeitherPatternMatches):
        return cannot_tell("{facts}. Check the patterns against `bisector logs`.", facts=facts)
    if isinstance(reason, pattern.PatternsSwapped):
        if of.are_given:
            return cannot_tell("{facts}. Check whether {--good-if} and {--bad-if} are swapped.", facts=facts)
        template = "the ends look swapped: {facts}. Swap {--good} and {--bad}, or {--good-if} and {--bad-if}."
        return cannot_tell(template, facts=facts)
    advice = of.other_ends("Check the pattern against `bisector logs`, or try another {--bad}.")
    return sentences(f"Both ends are good: {facts}.", advice)


@words.register
def _(reason: level.TooFewValues, of: Ends) -> Text:
    return cannot_tell("too few runs of the ends give {it}. See their logs.", it=title(reason.judge.symptom))


def _seeds(judge: level.LevelJudge, of: Ends) -> int:
    return min(len(judge.by_seed(end.runs)) for end in (of.good, of.bad))


@words.register
def _(reason: level.TooNoisy, of: Ends) -> Text:
    judge = reason.judge
    old, new = (value_words(judge.measure, value) for value in judge.values(of.good.runs, of.bad.runs))
    return cannot_tell(
        "the ends may differ, but {seeds} runs of each cannot separate that from noise: {facts}. "
        "Make the repro less noisy{or_else}.",
        or_else="" if of.spec.locks or of.spec.ends_only else ", or widen the range",
        seeds=_seeds(judge, of),
        facts=of.each(old + note_on_values(judge, of.good.passed), new),
    )


@words.register
def _(reason: level.LevelsAlike, of: Ends) -> Text:
    judge, shift, bound = reason.judge, reason.largest_shift, ""
    if shift is not None:
        size = f"{math.expm1(min(shift, 50)):.0%}" if judge.measure.logarithmic else f"{shift:.2g}"
        bound = f"; {_seeds(judge, of)} runs of each exclude a shift above {size}"
    # At the seeds that both ran, or their other seeds would look like a difference.
    seeds = dict(judge.by_seed(of.good.runs)).keys() & dict(judge.by_seed(of.bad.runs)).keys()
    old, new = ([run for run in end.runs if run.trial.seed in seeds] or end.runs for end in (of.good, of.bad))
    template = "The ends do not differ beyond noise and {--min-effect} {spec.min_effect:g}: {facts}{bound}."
    return sentences(
        of.say(template, facts=of.each(described(judge, old), describe(judge, new)), bound=bound), of.other_range
    )


@words.register
def _(reason: same_seed.SomeDrawsShared, of: Ends) -> Text:
    old, new = (run_words(reason.judge, run) for run in reason.runs)
    return of.cannot_tell(
        "{bad} {new} and {good} {old}. They share some of their random numbers, and over seeds they are alike, so this "
        "may be a fault or only other draws. If the two should agree, {--judge change} finds where they part.",
        old=old,
        new=new + note_on_values(reason.judge, reason.runs),
    )


@words.register
def _(reason: random_words.RandomWordsDiffer, of: Ends) -> Text:
    start = next((n for n, (one, other) in enumerate(zip(reason.old, reason.new, strict=False)) if one != other), 0)
    old, new = reason.old[start:], reason.new[start:]
    return of.cannot_tell(
        "at the same seed, {bad} {new} and {good} {old}. Those words change with the seed, so this may be a fault or "
        "only other draws. If the two should agree, {--judge change} finds where they part. Otherwise print a score "
        "for them, and choose it with {--metric}.",
        old=quoted(old, new),
        new=quoted(new, old),
    )


@words.register
def _(reason: symptoms.OnlyAVolatileNumberShifts, of: Ends) -> Text:
    return of.cannot_tell(
        "{bad} {new} and {good} {old}, but that number is another on each run of one seed, as a time is. "
        "If it is a result, print it as `name=value` and pass {--metric} name.",
        old=describe(reason.judge, of.good.passed),
        new=described(reason.judge, of.bad.passed),
    )


@words.register
def _(reason: stage.PinsNotTried, of: Ends) -> Text:
    template = "the locks also differ in {pins}, which cannot be installed here. Without that: {alike}"
    return cannot_tell(template, pins=", ".join(reason.pins[:_MOST_PINS]), alike=words(reason.without_them, of))
