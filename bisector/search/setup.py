"""The stages that come before any run. Each asks a node, since a stage does no I/O."""

from dataclasses import dataclass

from bisector.context import Context, Done, Need
from bisector.spec import Spec
from bisector.trial import Ends, Lookup


@dataclass(frozen=True)
class ResolvedEnds:
    # The question, with each `git:` ref replaced by its commit.
    spec: Spec
    ends: Ends


@dataclass(frozen=True)
class UnusableGitEnd:
    problem: str


def resolve_git_ends(context: Context) -> Need[None] | Done[ResolvedEnds | UnusableGitEnd | None]:
    """A branch moves, so it is turned into a commit once. The store keeps the result in place of the question."""
    spec = context.spec
    if not spec.has_unresolved_ends:
        return Done(None)
    answer = next((answer for answer in context.answers if answer.lookup.kind == "ends"), None)
    if answer is None:
        return Need([] if context.pending else [Lookup("ends")], None)
    if (ends := answer.ends) is None:
        return Done(UnusableGitEnd(answer.problem), completes_verdict=True, is_last=True)
    commits = {"good": ends.good, "bad": ends.bad, "good_is_newer": ends.good_is_newer}
    return Done(ResolvedEnds(spec.model_copy(update=commits | {"asked_ends": (spec.good, spec.bad)}), ends))


def set_up(context: Context) -> Need[None] | Done[None]:
    """Have a node choose what all environments share, such as the Python."""
    if any(answer.setup for answer in context.answers):
        return Done(None)
    return Need([] if context.pending else [Lookup("setup")], None)
