"""An end that is a commit. It is searched as one more release, and the commits that lead up to it come afterwards."""

from dataclasses import replace

from bisector.commits import is_git_end
from bisector.spec import Spec
from bisector.trial import Ends
from bisector.verdict import Explanation, Verdict


def resolved(spec: Spec, ends: Ends) -> Spec:
    commits = {"good": ends.good, "bad": ends.bad, "good_is_newer": ends.good_is_newer}
    return spec.model_copy(update=commits | {"asked_ends": (spec.good, spec.bad)})


def narrowed(spec: Spec, verdict: Verdict, explanation: Explanation) -> Verdict:
    """A change that no release has goes by its commit. The findings keep the two candidates that it lies between."""
    culprit = explanation.culprit
    if not is_git_end(verdict.first) or not culprit or culprit.package != spec.package:
        return verdict
    if culprit.commit is None or culprit.commit.evidence != "run":
        return verdict
    outcome = "found" if len(culprit.suspects) == 1 else verdict.outcome
    return replace(verdict, outcome=outcome, before=culprit.before, first=culprit.first, suspects=culprit.suspects)
