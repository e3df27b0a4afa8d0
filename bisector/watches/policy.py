"""What a release means for a watch. It is pure: it asks for comparisons and bisections, and is replayed as they end.

Whether a release is good is decided against the last good one. Whether a bad one is news is decided against the bad
one before it, both ways round: it may be worse in one thing and better in another.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from packaging.version import Version

from bisector.judges.crash import same_failure
from bisector.releases import Release, series_of
from bisector.verdict import Finding
from bisector.watches.answers import Answer, Answering, Ask, goes_back, rests_on_nan

GOOD = ("good", "fixed")
BAD = ("regressed", "changed", "still_bad")
TROUBLED = ("inconclusive", "cannot_run")


@dataclass(frozen=True)
class Standing:
    """`against` is the good release that it was held to; a baseline has none.

    `first` is where its regression, or its fix, began.
    """

    release: str
    status: str
    against: str | None = None
    symptom: str | None = None
    first: str | None = None


@dataclass(frozen=True)
class News:
    """`finding` is the one of `bisection` that it is about. `release` is where that begins, or else the checked one."""

    kind: Literal["regression", "change", "fix", "partial_fix", "cannot_run", "trouble", "nothing_to_fix"]
    release: str
    message: str
    bisection: str | None = None
    finding: Finding | None = None


@dataclass(frozen=True)
class Decision:
    standing: Standing
    message: str
    bisection: str | None = None
    news: tuple[News, ...] = ()


def out_by(history: Sequence[Release], release: Release) -> list[Release]:
    """So that after downtime, the answer is the one that it would have been on the day."""
    return [r for r in history if not (r.uploaded and release.uploaded) or r.uploaded <= release.uploaded]


def bad_with(standings: Sequence[Standing], last: Standing) -> list[Standing]:
    """The bad releases since the last good one, up to `last`."""
    same = (one for one in standings if one.status in BAD and one.against == last.against)
    return [one for one in same if Version(one.release) <= Version(last.release)]


def decide(release: str, others: Sequence[Standing], versions: Sequence[str], answer: Answering) -> Decision:
    """`others` are the watch's other checks and `versions` the releases out by then, both in ascending order."""
    earlier = [other for other in others if Version(other.release) < Version(release)]
    previous = _previous(release, others, versions, answer)
    if previous is None:
        return Decision(Standing(release, "inconclusive"), "There is no earlier good release to compare it with.")
    against = previous.release if previous.status in GOOD else previous.against
    assert against is not None
    check = _Check(release, against, previous, earlier, answer(Ask("compare", against, release)), answer)
    decision = check.decide()
    if decision.standing.status == "cannot_run" and earlier and earlier[-1].status == "cannot_run":
        return replace(decision, news=())
    return decision


def _previous(release: str, others: Sequence[Standing], versions: Sequence[str], answer: Answering) -> Standing | None:
    """How things stood just before it. A backport may follow releases of its series that were never checked."""
    version, checked = Version(release), {other.release for other in others}
    settled = [other for other in others if other.status in GOOD + BAD]
    lower = next((other for other in reversed(settled) if Version(other.release) < version), None)
    upper = next((other for other in settled if Version(other.release) > version), None)
    gap = [v for v in versions if v not in checked and Version(lower.release if lower else "0") < Version(v) < version]
    gap = [one for one in gap if series_of(one) == series_of(release)]
    if not gap or not upper:
        return lower
    if lower is None:
        return Standing(gap[-1], "good")
    if upper.status in BAD and upper.first in gap and upper.first:
        return replace(upper, release=upper.first)
    is_known = lower.status in BAD and series_of(lower.release) == series_of(release)
    if is_known or (lower.status in GOOD and upper.status in GOOD):
        return lower
    against = lower.release if lower.status in GOOD else lower.against
    assert against is not None
    # The last of them may have the fix already.
    for one in dict.fromkeys((gap[-1], gap[0])):
        if (compared := answer(Ask("compare", against, one))).differs:
            return Standing(one, "still_bad", against, compared.symptom, lower.first if lower.status in BAD else None)
    return lower


@dataclass(frozen=True)
class _Check:
    release: str
    # The last good release, and how this one compares with it.
    against: str
    previous: Standing
    earlier: Sequence[Standing]
    compared: Answer
    answer: Answering

    def decide(self) -> Decision:
        if self.compared.effect in TROUBLED:
            return self._trouble(self.compared)
        if rests_on_nan(self.compared):
            advice = f"Any number is better than that. If {self.release} is right, make it the baseline."
            return self._trouble(replace(self.compared, message=f"{self.compared.message} {advice}"))
        if self.previous.status in BAD:
            return self._still_bad() if self.compared.differs else self._fixed()
        return self._regressed(self.against) if self.compared.differs else self._good()

    def _compare(self, good: str, bad: str) -> Answer:
        return self.answer(Ask("compare", good, bad))

    def _trouble(self, found: Answer) -> Decision:
        cannot_run = found.effect == "cannot_run"
        standing = Standing(self.release, "cannot_run" if cannot_run else "inconclusive", self.against)
        news = News("cannot_run" if cannot_run else "trouble", self.release, found.message)
        return Decision(standing, found.message, found.bisection, (news,))

    def _not_confirmed(self, found: Answer, other: str) -> Decision:
        """A bisection's own words would advise another range."""
        why = found.message if found.effect in TROUBLED else "Its further runs show no difference."
        message = f"It seems to differ from {other}, but a bisection did not confirm that. {why}"
        return self._trouble(replace(found, message=message))

    def _regressed(self, start: str) -> Decision:
        found = self.answer(Ask("bisect", start, self.release))
        if not found.findings:
            return self._not_confirmed(found, start)
        return self._with_regression(found, found.findings[0])

    def _with_regression(self, found: Answer, finding: Finding) -> Decision:
        leads = finding is found.findings[0]
        changed = (found.effect if leads else finding.effect) == "changed"
        message = found.message if leads else f"It is bad in a new way. {finding.message}"
        status = "changed" if changed else "regressed"
        news = News("change" if changed else "regression", finding.first, message, found.bisection, finding)
        standing = Standing(self.release, status, self.against, finding.symptom, finding.first)
        return Decision(standing, message, found.bisection, (news,))

    def _good(self) -> Decision:
        """Unless steps too small to see one by one add up."""
        compared = self.compared
        so_far = f" in the first {compared.first_steps:,} steps" if compared.first_steps else ""
        message = f"Behaves like {self.against}{so_far}."
        if compared.effect == "better":
            message = compared.message if compared.findings else f"Passes what {self.against} fails."
        baselines = [other.release for other in self.earlier if other.status in GOOD and other.against is None]
        if baselines and (baseline := baselines[-1]) != self.against:
            since, held_to_it = self._compare(baseline, self.release), replace(self, against=baseline)
            if since.differs:
                return held_to_it._regressed(baseline)
            if since.effect == "inconclusive":
                return held_to_it._trouble(since)
            if since.effect == "cannot_run":
                message += f" Not compared with the baseline: {since.message}"
        return Decision(Standing(self.release, "good", self.against), message, compared.bisection)

    def _fixed(self) -> Decision:
        previous = self.previous
        found = self.answer(Ask("bisect", self.release, previous.release))
        if found.findings:
            first = found.findings[0].first
            standing = Standing(self.release, "fixed", self.against, previous.symptom, first)
            news = News("fix", first, found.message, found.bisection, found.findings[0])
            return Decision(standing, found.message, found.bisection, (news,))
        if self._compare(self.against, previous.release).effect in ("same", "better"):
            good = self._good()
            message = f"{previous.release} was taken for bad, but by this watch it is no worse than {self.against}."
            return replace(good, news=(News("nothing_to_fix", previous.release, message), *good.news))
        if found.effect == "same":
            message = f"It can be told neither from {self.against} (good) nor {previous.release} (bad)."
            return self._trouble(replace(found, message=message))
        return self._not_confirmed(found, previous.release)

    def _with_its_symptom(self) -> list[Standing]:
        return [one for one in bad_with(self.earlier, self.previous) if one.symptom == self.compared.symptom]

    def _unchanged(self) -> Decision:
        first = next((one.first for one in reversed(self._with_its_symptom()) if one.first), self.previous.first)
        standing = Standing(self.release, "still_bad", self.against, self.compared.symptom, first)
        return Decision(standing, self.compared.message, self.compared.bisection)

    def _still_bad(self) -> Decision:
        previous = self.previous
        was = self._compare(self.against, previous.release) if self.compared.failure or not previous.symptom else None
        if was and was.failure and self.compared.failure:
            return self._fails_too(was)
        forward = self._compare(previous.release, self.release)
        backward = None if self.compared.failure else self._compare(self.release, previous.release)
        # A change with no direction differs both ways round, and is a fix only if it gives the good result again.
        # Nor is it news that a partial fix of the loss moves other numbers too.
        follows_a_fix = backward and backward.effect == "worse" and forward.is_of_a_side_result
        is_undone = forward.effect == "changed" and (follows_a_fix or goes_back(forward, self.compared))
        is_better = backward and (backward.effect == "worse" or (backward.differs and forward.effect != "changed"))
        # What the release before it showed may have hidden this.
        may_be_new = forward.effect != "worse" and self.compared.symptom != (was or previous).symptom
        decision = self._uncovered() if may_be_new else None
        if decision is None:
            decision = self._regressed(previous.release) if forward.differs and not is_undone else self._unchanged()
        if forward.effect == "inconclusive" and not decision.news:
            decision = replace(decision, message=f"{decision.message} It may be worse than {previous.release}, too.")
        return self._partly_fixed(decision) if is_better or is_undone else decision

    def _before_the_last_regression(self) -> str | None:
        """If that was bad already."""
        first, bad = Version(self.previous.first or "0"), bad_with(self.earlier, self.previous)
        return next((one.release for one in reversed(bad) if Version(one.release) < first), None)

    def _fails_too(self, was: Answer) -> Decision:
        """Neither gets to its end, so all that can be compared is how they fail."""
        failure, unchanged, previous = self.compared.failure, self._unchanged(), self.previous.release
        assert failure and was.failure
        if same_failure(was.failure, failure):
            return unchanged
        before = self._before_the_last_regression()
        if before and (earlier := self._compare(self.against, before).failure) and same_failure(earlier, failure):
            message = f"The failure of {previous} is gone, and that of {before} is back: {unchanged.message}"
            return replace(unchanged, message=message, news=(News("partial_fix", self.release, message),))
        message = f"It fails in another way than {previous}, whose failure may be fixed or hidden: {unchanged.message}"
        standing = replace(unchanged.standing, status="regressed", first=self.release)
        return Decision(standing, message, unchanged.bisection, (News("regression", self.release, message),))

    def _uncovered(self) -> Decision | None:
        """A regression that has not been announced, if the symptom that leads now is one."""
        known = self._with_its_symptom()
        if known and not self._compare(known[-1].release, self.release).differs:
            return None
        start = known[-1].release if known else self.against
        found = self.answer(Ask("bisect", start, self.release))
        if not found.findings:
            return self._not_confirmed(found, start)
        later = (one for one in found.findings if Version(one.first) > Version(self.previous.release))
        finding = next((one for one in later if one.effect != "better"), None)
        return self._with_regression(found, finding) if finding else None

    def _partly_fixed(self, decision: Decision) -> Decision:
        found = self.answer(Ask("bisect", self.release, self.previous.release))
        if not found.findings:
            return decision if decision.news else self._not_confirmed(found, self.previous.release)
        finding = found.findings[0]
        message = f"It is only partly fixed. {finding.message} What remains: {self.compared.message}"
        news = News("partial_fix", finding.first, message, found.bisection, finding)
        if decision.news:
            return replace(decision, news=(news, *decision.news))
        return Decision(decision.standing, message, found.bisection, (news,))
