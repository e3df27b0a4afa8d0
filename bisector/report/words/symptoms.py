"""What each symptom is called, and what runs did by each judge and measure, as words that can follow a release's name.

A new symptom gets a line in `_TITLES`, and a function registered with `value_words` or with `run_words`.
"""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch

from bisector.judges import measures
from bisector.judges.change import ChangeJudge
from bisector.judges.crash import CrashJudge
from bisector.judges.divergence import DivergenceJudge
from bisector.judges.events import EventJudge
from bisector.judges.further_events import MissingSeriesJudge
from bisector.judges.judge import Judge
from bisector.judges.level import LevelJudge
from bisector.judges.output import PrintedJudge, ValuesJudge
from bisector.judges.own_seed import OwnSeedJudge
from bisector.judges.pattern import PatternJudge
from bisector.judges.printed_numbers import PrintedNumber, RepeatedLists
from bisector.judges.repeatability import RepeatJudge
from bisector.judges.results import Result
from bisector.judges.same_seed import SameSeedJudge
from bisector.judges.single_values import Point
from bisector.metrics import curves, lines, names, values
from bisector.report.words.text import counted
from bisector.runs.exact import Runs
from bisector.runs.print_sites import PrintSite, printed
from bisector.trial import STEPS_COUNTED_OTHERWISE, Failure, Observation, Series
from bisector.verdict import Symptom

# By a symptom's kind. `subject` is its series, or the output of its print site. Watches compare these titles with
# stored ones, so a title that was released does not change.
_TITLES = {
    "failure": "failure",
    "match": "output matches {pattern}",
    "no_match": "output does not match {pattern}",
    "time": "time",
    "memory": "memory",
    "output": "{subject}",
    "final_level": "{subject}: final level",
    "last_step": "{subject}: last step",
    "steps_to_level": "{subject}: steps to reach {number:.3g}",
    "excursion": "{subject}: worst excursion",
    "roughness": "{subject}: roughness",
    "area": "{subject}: area",
    "point": "{subject}: point {number:.0f}",
    "divergence": "{subject}: divergence",
    "presence": "{subject}: presence",
    "exact_values": "{subject}: exact values",
    "reproducibility": "{subject}: reproducibility",
}
_MOST_QUOTED, _MOST_OF_A_FAILURE = 110, 140
# Of a long line, so much is quoted before the first character that differs.
_LEAD_IN = 30


def title(symptom: Symptom) -> str:
    if symptom.test is not None:
        return f"test {symptom.test}"
    subject = symptom.series or (f"output of {symptom.site}" if symptom.site else "standard output")
    return _TITLES[symptom.kind].format(subject=subject, pattern=symptom.pattern, number=symptom.number)


def brief(failure: Failure) -> str:
    """The log has the whole message; a verdict is one sentence."""
    message = textwrap.shorten(failure.message or failure.values, _MOST_OF_A_FAILURE, placeholder="...")
    return str(replace(failure, message=message))


def quoted(shown: Sequence[str], beside: Sequence[str] = ()) -> str:
    """What a run prints, from the first line that is not in `beside`."""
    start = next((n for n, (a, b) in enumerate(zip(shown, beside, strict=False)) if not lines.same_line(a, b)), None)
    if start is None and len(shown) != len(beside) and shown and beside:
        return f"prints {len(shown)} lines" if len(shown) > 1 else f"prints only `{shown[0][:_MOST_QUOTED]}`"
    # An array's brackets show where its rows end, and a table has none.
    gap = " " if any("[" in line or "(" in line for line in shown) else " / "
    text, other = (" ".join(gap.join(side[start or 0 :]).split()) for side in (shown, beside))
    if len(text) > _MOST_QUOTED:
        differs_at = next((n for n, (a, b) in enumerate(zip(text, other, strict=False)) if a != b), 0)
        skipped = differs_at - _LEAD_IN if differs_at > _MOST_QUOTED - _LEAD_IN else 0
        text = f"{'...' if skipped else ''}{text[skipped : skipped + _MOST_QUOTED]}..."
    return f"prints `{text}`" if text else "prints nothing there"


def why_untestable(runs: Runs, metric: str | None) -> str:
    for run in runs:
        if run.failure and run.failure.kind == STEPS_COUNTED_OTHERWISE:
            return f"its steps come from {run.failure.message}, so it was not stopped where the good end was"
        if run.failure and run.status != "passed":
            return run.failure.message if run.status != "failed" else str(run.failure)
    return f"did not report {metric}" if metric else "did not give what is judged"


def final_level_note(series: Series | None) -> str:
    """Where a final level is not the last value, and so is not on the curve."""
    return " (mean of the last quarter)" if series and curves.has_an_averaged_tail(series) else ""


def note_on_values(judge: Judge, runs: Runs) -> str:
    """For the first of this judge's values in a sentence."""
    level = judge.level if isinstance(judge, SameSeedJudge) else judge
    is_final = isinstance(level, LevelJudge | DivergenceJudge) and level.measure.symptom.kind == "final_level"
    is_final = is_final or (isinstance(judge, ChangeJudge) and _telling_step(judge) is None)
    if not (judge.metric and runs and is_final):
        return ""
    return final_level_note(runs[0].series.get(judge.metric))


def described(judge: Judge, runs: Runs) -> str:
    """As `describe`, and saying how the value was taken."""
    return describe(judge, runs) + note_on_values(judge, runs)


def result_words(result: Result, run: Observation) -> str:
    if not (result.site and result.key):
        return f"ends with {result.name} {result.number(run) or 0:.6g}{final_level_note(run.series.get(result.name))}"
    line = _line_of(result.site, run, result.key)
    return f"prints `{line}`" if line and len(line) <= _MOST_QUOTED else f"prints {result.token(run)} at {result.name}"


def _line_of(site: PrintSite, run: Observation, key: values.Key) -> str | None:
    value = site.located_values(run).get(key)
    return " ".join((site.lines(run) or ())[value.line].split()) if value else None


@singledispatch
def value_words(measure: measures.Measure, value: float) -> str:
    """What a run does whose measure has this value."""
    raise NotImplementedError(measure)


@value_words.register
def _(measure: measures.Cost, value: float) -> str:
    return f"takes {value:.3g} s" if measure.kind == "time" else f"peaks at {value:,.0f} MB"


@value_words.register
def _(measure: measures.FinalLevel, value: float) -> str:
    return f"ends with {measure.metric} {value:{'.0f' if value.is_integer() and abs(value) < 1e12 else '.4g'}}"


@value_words.register
def _(measure: Point, value: float) -> str:
    return f"has {value:.4g} at point {measure.index + 1} of {measure.metric}"


@value_words.register
def _(measure: measures.LastStep, value: float) -> str:
    return f"reports {measure.metric} for {counted(value, 'step')}"


@value_words.register
def _(measure: measures.StepsToLevel, value: float) -> str:
    goal = f"{measure.metric} {measure.level:.3g}"
    return f"does not reach {goal}" if value >= measure.never else f"needs {value:.0f} steps to reach {goal}"


@value_words.register
def _(measure: measures.Excursion, value: float) -> str:
    if not math.isfinite(value):
        return f"has a {measure.metric} that is not finite on the way"
    # Without a better direction, a spike and the way back from it are one excursion.
    verb = "jumps" if not names.better_by_name(measure.metric) else "rises" if measure.descends else "falls"
    return f"has a {measure.metric} that {verb} by up to {value:.3g} on the way"


@value_words.register
def _(measure: measures.Roughness, value: float) -> str:
    return f"has a {measure.metric} that swings by {value:.2g} at the end"


@value_words.register
def _(measure: measures.Area, value: float) -> str:
    return f"averages {measure.metric} {value:.4g} over the run{'' if measure.offset is None else ' (geometric mean)'}"


@value_words.register
def _(measure: PrintedNumber, value: float) -> str:
    what = "" if measure.key else "numbers of mean size " if measure.ignores_signs else "numbers of mean "
    return f"prints {what}{value:.4g} at {measure.site.name}"


@value_words.register
def _(measure: RepeatedLists, value: float) -> str:
    what = f"repeats an earlier list {counted(value, 'time')}" if value else "prints lists that all differ"
    return f"{what} at {measure.sites[0].name}"


def _where_it_stands(measure: measures.Measure, run: Observation | None) -> str:
    """A nameless number is known only by the line that holds it."""
    if not (run and isinstance(measure, PrintedNumber) and measure.key):
        return ""
    line = _line_of(measure.site, run, key := measure.key_in(run))
    if line is None or lines.is_number(line):
        return ""
    return f", in `{line}`" if len(line) <= _MOST_QUOTED else f", as number {key[1] + 1}"


@singledispatch
def run_words(judge: EventJudge, run: Observation) -> str:
    """What one usable run did."""
    raise NotImplementedError(judge)


@run_words.register
def _(judge: CrashJudge, run: Observation) -> str:
    failure, test = judge.failure(run), f" {judge.symptom.test}" if judge.symptom.test else ""
    if failure is None:
        return f"passes{test}"
    if test and failure.kind in ("skipped", "unfinished"):
        return f"leaves{test} {failure.kind}"
    return f"fails{test} with {brief(failure)}"


@run_words.register
def _(judge: PatternJudge, run: Observation) -> str:
    if run.output and (match := run.output.bad_match or run.output.good_match):
        return quoted([match])
    patterns = " or ".join(f"`{pattern}`" for pattern in (judge.bad_if, judge.good_if) if pattern)
    failed = f", and fails with {brief(run.failure)}" if run.failure and run.status != "passed" else ""
    return f"prints no line that matches {patterns}{failed}"


def _points(series: Series) -> dict[int, float]:
    return dict(zip(series.shape.steps, series.shape.values, strict=True)) if series.shape else {}


def _telling_step(judge: ChangeJudge) -> int | None:
    """Where the two curves first differ, if their final levels would be quoted alike."""
    if not judge.metric:
        return None
    old, new = (run.series[judge.metric] for run in judge.ends)
    if f"{old.tail:.10g}" != f"{new.tail:.10g}":
        return None
    others = _points(new)
    return next((step for step, value in _points(old).items() if repr(others.get(step, value)) != repr(value)), None)


@run_words.register
def _(judge: ChangeJudge, run: Observation) -> str:
    if judge.metric:
        series, step = run.series[judge.metric], _telling_step(judge)
        if step is not None and step in (points := _points(series)):
            return f"gives {judge.metric} {points[step]:.7g} at step {step}"
        return f"gives {judge.metric} {series.tail:.10g}"
    if judge.site is None:
        return f"prints output with the digest {run.output_digest}"
    shown, other = (printed(one, judge.site) or () for one in (run, judge.ends[not judge.shows(run)]))
    return quoted([line for line in shown if line not in other] or shown)


@run_words.register
def _(judge: PrintedJudge, run: Observation) -> str:
    start, found = 0, judge.site.located_values(run)
    if isinstance(judge, ValuesJudge):
        # From the line of the first value that is watched, since earlier ones may only follow the seed.
        start = min((found[key].line for key in judge.watched if key in found), default=0)
    return quoted((judge.site.lines(run) or ())[start:], judge.samples[not judge.shows(run)][start:])


@run_words.register
def _(judge: OwnSeedJudge, run: Observation) -> str:
    return result_words(judge.result, run)


@run_words.register
def _(judge: DivergenceJudge, run: Observation) -> str:
    return value_words(judge.measure, judge.measure.value(run) or 0.0) + _where_it_stands(judge.measure, run)


@run_words.register
def _(judge: MissingSeriesJudge, run: Observation) -> str:
    return f"does not report {judge.metric}" if judge.shows(run) else f"reports {judge.metric}"


@run_words.register
def _(judge: SameSeedJudge, run: Observation) -> str:
    measure = judge.level.measure
    if isinstance(measure, PrintedNumber):
        return f"{quoted(measure.site.lines(run) or ())} at seed {run.trial.seed}"
    return f"{value_words(measure, measure.value(run) or 0.0)} at seed {run.trial.seed}"


@singledispatch
def describe(judge: Judge, runs: Runs) -> str:
    """What the usable runs of one version did."""
    raise NotImplementedError(judge)


@describe.register
def _(judge: EventJudge, runs: Runs) -> str:
    showing = [run for run in runs if judge.shows(run)]
    if len(showing) in (0, len(runs)):
        return run_words(judge, runs[0])
    return f"{run_words(judge, showing[0])} in {len(showing)} of {len(runs)} runs"


@describe.register
def _(judge: SameSeedJudge, runs: Runs) -> str:
    return run_words(judge, next(filter(judge.shows, runs), runs[0]))


@describe.register
def _(judge: LevelJudge, runs: Runs) -> str:
    measure, typical = judge.measure, judge.typical(runs)
    nearest = min(judge.usable_runs(runs), key=lambda run: abs((measure.value(run) or 0) - typical), default=None)
    return value_words(measure, typical) + _where_it_stands(measure, nearest)


@describe.register
def _(judge: RepeatJudge, runs: Runs) -> str:
    first = result_words(judge.result, runs[0])
    if other := next((run for run in runs[1:] if judge.result.differs(runs[0], run)), None):
        return f"does not repeat at one seed: one run {first}, another {result_words(judge.result, other)}"
    return f"{first} in each of {len(runs)} runs at one seed"
