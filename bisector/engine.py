"""next_step(context): call a bisection's stages in order until one needs runs, and say what to store and to run.

It is pure, like the stages. Their records are put into words here, at the last moment, by `report/words`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bisector import stages
from bisector.commits import is_git_end
from bisector.context import Context, Need, Request, Stage
from bisector.report.words import explanations, progress, verdicts
from bisector.search.conclusion import search_range
from bisector.search.ends import compare_ends
from bisector.search.prefix import choose_prefix
from bisector.search.setup import ResolvedEnds
from bisector.spec import Spec
from bisector.trial import Prefix, Trial
from bisector.verdict import Explanation, Progress, Verdict


@dataclass(frozen=True)
class Step:
    """What to store and to run. A record that is None stays as it was."""

    requests: Sequence[Request] = ()
    cancelled: Sequence[Request] = ()
    upcoming: Sequence[str] = ()
    progress: Progress | None = None
    verdict: Verdict | None = None
    explanation: Explanation | None = None
    resolved: ResolvedEnds | None = None
    is_last: bool = False


def next_step(given: Context) -> Step:
    # A run that measures time or memory has to have the node to itself.
    context = replace(given, slots=1 if given.spec.measures_cost else given.slots, records=[])
    need = _call(_stages_of(context.spec), context)
    if need and need.stale:
        # Their slots are free now, so the batch may be larger.
        step = next_step(replace(given, pending=_without(given.pending, need.stale)))
        return replace(step, cancelled=[*need.stale, *step.cancelled])
    explanation = explanations.explanation(context, is_under_way=need is not None)
    verdict = None if given.verdict else context.verdict
    if need is None and explanation and context.verdict:
        verdict = _narrowed_to_its_commit(context.spec, context.verdict, explanation)
    return Step(
        requests=need.requests if need else (),
        cancelled=_without(given.pending, context.pending),
        upcoming=need.upcoming if need else (),
        progress=None if given.verdict else progress.progress(context),
        verdict=verdict,
        explanation=explanation,
        resolved=context.find(ResolvedEnds),
        is_last=need is None,
    )


def search_only(context: Context) -> Need[object] | Verdict:
    """For the public `plan`, whose caller answers no lookups."""
    return _call([choose_prefix, compare_ends, search_range], context) or context.verdict or verdicts.verdict(context)


def explain_only(context: Context) -> tuple[Explanation, Sequence[Request]]:
    """For the public `explain`, whose caller has the verdict, and so has set up already."""
    all_stages = _stages_of(context.spec)
    need = _call(all_stages[all_stages.index(choose_prefix) :], context)
    found = explanations.explanation(context, is_under_way=need is not None)
    return found or Explanation(None, ""), need.requests if need else ()


def _stages_of(spec: Spec) -> Sequence[Stage]:
    return stages.LOCKS if spec.locks else stages.GIT_ENDS if spec.has_git_end else stages.RELEASES


def _call(in_order: Sequence[Stage], context: Context) -> Need[object] | None:
    """Leaves their records and the verdict in `context`. None once the last stage is done."""
    for stage in in_order:
        result = stage(context)
        context.records.append(result.record)
        if isinstance(result, Need):
            return _for_prefix(result, context.find(Prefix))
        context.pending = _without(context.pending, result.stale)
        if result.observations is not None:
            context.observations = result.observations
        if result.completes_verdict and context.verdict is None:
            context.verdict = verdicts.verdict(context)
        if result.is_last:
            break
    return None


def _for_prefix(need: Need[object], prefix: Prefix | None) -> Need[object]:
    """So that no stage has to know how long its runs are."""
    requests = [replace(one, prefix=prefix) if prefix and isinstance(one, Trial) else one for one in need.requests]
    return replace(need, requests=requests)


def _without(requests: Sequence[Request], others: Sequence[Request]) -> list[Request]:
    return [request for request in requests if request not in others]


def _narrowed_to_its_commit(spec: Spec, verdict: Verdict, explanation: Explanation) -> Verdict:
    """A change that no release has goes by its commit. The findings keep the two candidates that it lies between."""
    culprit = explanation.culprit
    if not is_git_end(verdict.first) or not culprit or culprit.package != spec.package:
        return verdict
    if culprit.commit is None or culprit.commit.evidence != "run":
        return verdict
    outcome = "found" if len(culprit.suspects) == 1 else verdict.outcome
    return replace(verdict, outcome=outcome, before=culprit.before, first=culprit.first, suspects=culprit.suspects)


def ended_early(verdict: Verdict | None, explanation: Explanation | None, reason: str) -> Step:
    """On a failure of the machine. A verdict that was already reached stands."""
    if verdict is None:
        return Step(verdict=Verdict("error", reason, fault="machine"), is_last=True)
    return Step(explanation=explanations.cut_short(explanation or Explanation(None, ""), reason), is_last=True)
