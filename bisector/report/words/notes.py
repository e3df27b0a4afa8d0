"""The notes of a verdict: what it rests on, and what the search did not look at."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from bisector.judges.change import ChangeJudge
from bisector.judges.crash import CrashJudge
from bisector.judges.events import EventJudge
from bisector.judges.level import LevelJudge
from bisector.judges.same_seed import SameSeedJudge
from bisector.report.words.findings import difference
from bisector.report.words.remedies import possible_remedy
from bisector.report.words.symptoms import title
from bisector.report.words.text import listed, named, say, sentences
from bisector.search import all_changes, audit, borrowing
from bisector.search.belief import Belief
from bisector.search.boundary import Boundary
from bisector.search.leading import is_contrary
from bisector.search.search import Search
from bisector.trial import Observation
from bisector.verdict import Text

_MOST_MESSAGES, _MOST_LISTED = 6, 4
_ONLY_AT_ITS_SEED = "It shows only at the repro's own seed, so the search kept to that seed."
_ONLY_PASSES_AT_ITS_SEED = (
    "The good end passes only at the repro's own seed, so the search kept to that seed. "
    "A release that merely draws other random numbers fails such a repro too."
)


def notes(found: Search, lead: Boundary) -> list[Text]:
    history = found.whole.history
    every = [
        *_on_the_judge(lead.belief),
        *_on_what_did_not_run(lead),
        _on_borrowing(found.whole if borrowing.misled_on(found.whole) else lead.belief),
        *_on_the_direction(lead),
        *_on_the_budget(found.whole),
        *(f"Left unexplained: {difference(history, part)}. Bisect that range." for part in found.unexplained),
        *(f"A slight change besides: {difference(history, part)}." for part in found.slight),
        *not_compared(lead.runs[1][0]),
    ]
    return [sentences(note) for note in every if note]


def not_compared(run: Observation) -> list[Text]:
    return [sentences(f"Not compared one by one: {part.what}.") for part in run.left_out]


def _on_the_judge(belief: Belief) -> Iterator[Text | str | None]:
    judge = belief.judge
    if isinstance(judge, EventJudge) and judge.at_one_seed:
        yield _ONLY_PASSES_AT_ITS_SEED if judge.good_fails_at_other_seeds else _ONLY_AT_ITS_SEED
    if isinstance(judge, LevelJudge) and judge.deterministic:
        yield f"{title(judge.symptom)} is the same at every seed, so the verdict rests on one run a release."
    if isinstance(judge, SameSeedJudge):
        yield "The ends draw the same random numbers, so each run is compared with the good end's at its seed."
    if isinstance(judge, ChangeJudge) and not belief.history.spec.metric:
        yield say("Judged by {it}; {--metric} picks another series.", it=judge.metric or title(judge.symptom))
    if judge.chosen_among:
        yield say("Judged by {it.metric}, chosen among {it.chosen_among} series; {--metric} picks another.", it=judge)
    if judge.stand_ins:
        names = " and ".join(named(belief.range.package, one) for one in judge.stand_ins)
        yield f"{names} stood in for the ends at further seeds."
    if isinstance(judge, CrashJudge):
        yield from _on_the_failure(judge, belief)


def _on_the_failure(judge: CrashJudge, belief: Belief) -> Iterator[Text | str | None]:
    showing = (run for runs in belief.usable.values() for run in runs if judge.shows(run))
    messages = list(dict.fromkeys(failure.message for run in showing if (failure := judge.failure(run))))
    if len(messages) > 1:
        yield "These messages count as one failure: " + " | ".join(messages[:_MOST_MESSAGES])
    yield possible_remedy(judge.signature)


def _on_what_did_not_run(lead: Boundary) -> Iterator[Text]:
    belief, package = lead.belief, lead.belief.range.package
    oldest, steering = named(package, belief.ids[0]), borrowing.for_steering(belief).history
    if skipped := [belief.ids[i] for i in audit.unaudited(belief, lead.window.before)]:
        inferred = f"Earlier releases that were not run are inferred to be like {oldest} ({len(skipped)} of them)"
        yield say("{inferred}; {--all} runs every release.", inferred=inferred)
    if declined := [one for one in skipped if one in belief.history.declined]:
        template = "The audit had no time for the downloads of {those}; {--audit SECONDS} gives it more."
        yield say(template, those=listed(package, declined))
    earlier = belief.ids[1 : lead.window.before]
    if stopped := [one for one in earlier if one in steering.stopped_early and not steering.exact.get(one)]:
        yield say(
            "Some earlier releases ({count}) were stopped once they had started like {it}. "
            "One that goes wrong only later in its run is not seen; {--no-shortcuts} finds it.",
            count=len(stopped),
            it=oldest,
        )


def _builds(run: Observation) -> str:
    return " and ".join(f"{loan.package} {loan.used}" for loan in run.loans)


def _on_borrowing(belief: Belief) -> Text | str | None:
    history, package = belief.history, belief.range.package
    if misled := borrowing.misled_on(belief):
        builds, chance = (
            _builds(history.borrowed[misled][0]),
            "" if belief.evidence.is_unanimous else ", perhaps by chance",
        )
        return (
            f"{package} {misled} behaved otherwise with {builds} than in its own environment{chance}, "
            "so no run with a borrowed build counts."
        )
    by_builds: defaultdict[str, list[str]] = defaultdict(list)
    for candidate, runs in history.only_borrowed.items():
        by_builds[_builds(runs[0])].append(candidate)
    if not by_builds:
        return None
    return say(
        "To save downloads, {ran}, in place of the builds of their own day. Both neighbours of the answer ran with "
        "their own. An earlier break that shows only with a release's own builds is not seen; "
        "{--no-shortcuts} finds it.",
        ran="; ".join(f"{_briefly_listed(package, ids)} ran with {builds}" for builds, ids in by_builds.items()),
    )


def _briefly_listed(package: str, ids: Sequence[str]) -> str:
    return (
        f"{package} {', '.join(ids)}" if len(ids) <= _MOST_LISTED else f"{len(ids)} releases from {ids[0]} to {ids[-1]}"
    )


def _on_the_direction(lead: Boundary) -> Iterator[Text | str]:
    belief, spec, whole = lead.belief, lead.belief.history.spec, lead.belief.history.range
    if later := [belief.ids[i] for i in borrowing.for_steering(belief).changed_back(after=lead.window.first)]:
        hint = "" if spec.all else say("; {--all} lists every change")
        yield say(
            "It changes back later in the range, on {those}{hint}.", those=listed(whole.package, later), hint=hint
        )
    if is_contrary(lead) and whole.finds_fix:
        bad = named(whole.package, whole.bad)
        yield f"The ends may be swapped: {bad}, given as bad, looks better than the good end."
    elif is_contrary(lead) and not spec.gate:
        yield (
            f"By this measure {named(whole.package, lead.first)} looks better than the release before it. "
            "A bug can flatter a metric, so it is given as a change."
        )
    elif is_contrary(lead) and (way := _way_by_name(lead)):
        yield way
    if (improved := lead.judge.beside_better) and lead.effect == "changed":
        yield say(
            "{improved} is better, but Bisector cannot tell whether this change is. To judge by one metric alone, "
            "name it with {--metric}, and its direction with {--better}.",
            improved=improved,
        )
    elif spec.gate and lead.effect == "changed" and lead.judge.symptom.site:
        yield say("If only a printed setting has changed, judge by one metric alone: name it with {--metric}.")
    if spec.metric and lead.judge.rank.gives_no_numbers:
        yield f"{spec.metric} is alike on the releases that report it; on the others it could not be compared."


def _way_by_name(lead: Boundary) -> Text | None:
    """A pass rests on it, and a name can mislead: the `score` of Keras's examples is a loss."""
    judge = lead.judge
    if lead.belief.history.spec.better or not isinstance(judge, LevelJudge) or judge.symptom.kind != "final_level":
        return None
    return say(
        "A {it.measure.better} {it.metric} is taken as better. If it is not, say so with {--metric} and {--better}.",
        it=judge,
    )


def _on_the_budget(whole: Belief) -> Iterator[Text]:
    spec = whole.history.spec
    if spec.all and (unsettled := all_changes.unsettled(whole)):
        yield say(
            "The budget of {runs} runs ended with {count} releases not run or not settled, so the list of changes may "
            "lack some. Raise {--max-runs}.",
            runs=spec.max_runs,
            count=len(unsettled),
        )
