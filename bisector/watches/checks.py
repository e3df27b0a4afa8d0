"""Moving a watch's checks on: run what the policy asks for, store what it decides, and say so once.

A comparison is a bisection that stops after its ends, so it uses the same judges, trials and workers. A watch has one
check going at a time, in the order of upload, since each result decides what the next is compared with.
"""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version
from sqlmodel import Session

from bisector import codec, releases
from bisector.metrics.names import better_by_name
from bisector.releases import Release
from bisector.report.words import stored
from bisector.repro.intake import Question
from bisector.runs.exact import runs_by_candidate
from bisector.settings import Settings
from bisector.spec import Spec
from bisector.store import advance, bisections, repros, results
from bisector.store.database import now
from bisector.store.states import ACTIVE
from bisector.store.tables import BisectionRow, CheckRow, WatchRow
from bisector.trial import Observation
from bisector.verdict import Verdict
from bisector.watches import constraints, notices, policy, saved
from bisector.watches.answers import Answer, Ask, answer_of

# Watches run unattended on every release, so a false alarm has to be much rarer than one in twenty.
CONFIDENCE = 0.995
# Every comparison runs these, so the values of all releases can stand side by side.
_SHOWN_SEEDS = (0, 1)


class _UnansweredError(Exception):
    """The policy asked for something that has yet to run."""


def due(session: Session, watch: WatchRow) -> CheckRow | None:
    checks = saved.checks(session, watch.id)
    going = [check for check in checks if check.status in saved.GOING.values()]
    if going:
        row = session.get(BisectionRow, going[0].bisection_id) if going[0].bisection_id else None
        return None if row and row.state in ACTIVE else going[0]
    time = now(session)
    ready = [check for check in checks if check.status == "waiting" and check.not_before <= time and not watch.paused]
    return min(ready, key=lambda check: check.uploaded, default=None)


def step(session: Session, settings: Settings, watch: WatchRow, check: CheckRow, history: Sequence[Release]) -> None:
    own = next((release for release in history if release.version == check.release), None)
    if own is None or (own.yanked and check.status == "waiting"):
        check.status, check.message = "inconclusive", "It was withdrawn before it was checked."
        return
    by_then = policy.out_by(history, own)
    pre = codec.decode(Spec, watch.spec).pre
    versions = [release.version for release in by_then if releases.wanted(release, pre)]
    others = [standing for standing in saved.standings(session, watch.id) if standing.release != check.release]
    backports = _backports_since(session, check, {one.version for one in history} - {one.version for one in by_then})
    steps = _Steps(session, settings, watch, check, history, by_then)
    try:
        known = [standing for standing in others if standing.release not in backports]
        decision = policy.decide(check.release, known, versions, steps.answer)
    except _UnansweredError:
        return
    standing = decision.standing
    check.status, check.against, check.message = standing.status, standing.against, decision.message
    check.symptom, check.first, check.bisection_id = standing.symptom, standing.first, decision.bisection
    listed, standings = [release.version for release in history], [*others, standing]
    for news in decision.news:
        to_add = constraints.recommend(session, watch.package, listed, standings, check.release, news)
        notices.announce(session, settings, watch, news, to_add)


def _backports_since(session: Session, check: CheckRow, newer: Collection[str]) -> set[str]:
    """A release that is judged again does not descend from those. What the user gave or accepted still counts."""
    lower = (one for one in saved.checks(session, check.watch_id) if Version(one.release) < Version(check.release))
    return {one.release for one in lower if one.release in newer and one.uploaded and not saved.is_a_baseline(one)}


@dataclass
class _Steps:
    """The comparisons and bisections of one check."""

    session: Session
    settings: Settings
    watch: WatchRow
    check: CheckRow
    history: Sequence[Release]
    by_then: Sequence[Release]

    def answer(self, ask: Ask) -> Answer:
        check, started = self.check, codec.decode(dict[str, str], self.check.steps)
        if str(ask) not in started:
            if gone := {ask.good, ask.bad} - {release.version for release in self.history}:
                return Answer("cannot_run", f"{min(gone)}, which it has to be compared with, is gone from the index.")
            started[str(ask)] = self._start(ask)
            check.steps = codec.encode(started)
        row = self.session.get(BisectionRow, started[str(ask)])
        if row and row.state in ACTIVE:
            check.status, check.bisection_id, check.message = saved.GOING[ask.kind], row.id, ""
            check.against = ask.good if ask.bad == check.release else check.against
            raise _UnansweredError
        if row is None or row.verdict is None:
            return Answer("inconclusive", "Its bisection was cancelled.", bisection=row.id if row else None)
        verdict = stored.with_records(codec.decode(Verdict, row.verdict))
        if verdict.fault == "machine":
            check.steps = codec.encode({key: value for key, value in started.items() if value != row.id})
            check.status, check.message = "waiting", verdict.message
            check.not_before = now(self.session) + self.settings.poll_seconds
            raise _UnansweredError
        return self._read(ask, row, verdict)

    def _start(self, ask: Ask) -> str:
        spec, ends = codec.decode(Spec, self.watch.spec), (ask.good, ask.bad)
        spec = spec.model_copy(
            update={
                "good": ask.good,
                "bad": ask.bad,
                "repository": self.watch.repository or spec.repository,
                "ends_only": ask.kind == "compare",
                "for_a_watch": True,
                "confidence": max(spec.confidence, CONFIDENCE),
                "fresh": spec.fresh or self.check.retried,
            }
        )
        offered = [release for release in self.history if release.version in ends or release in self.by_then]
        repro = repros.load(self.session, self.watch.repro_digest)
        question = Question(spec, repro, releases.between(offered, *ends, spec.pre))
        return bisections.start(self.session, question, owner=self.watch.owner).id

    def _read(self, ask: Ask, row: BisectionRow, verdict: Verdict) -> Answer:
        runs = runs_by_candidate(advance.runs_of(row, results.entries(self.session, row.id)))
        self._keep_the_length(row, verdict)
        for other in saved.checks(self.session, self.watch.id) if ask.kind == "compare" else ():
            if means := _means([run for run in runs[other.release].exact if run.status == "passed"]):
                other.metrics = codec.encode(means)
        return replace(answer_of(ask, verdict, runs), bisection=row.id)

    def _keep_the_length(self, row: BisectionRow, verdict: Verdict) -> None:
        """A duration is turned into steps once, so that the values of all releases can stand side by side."""
        spec, prefix = codec.decode(Spec, self.watch.spec), verdict.prefix
        is_a_duration = isinstance(spec.stop_after, str) and spec.stop_after == advance.spec_of(row).stop_after
        if is_a_duration and prefix and not prefix.after_time_out:
            self.watch.spec = codec.encode(spec.model_copy(update={"stop_after": prefix.steps}))


def _means(runs: Sequence[Observation]) -> dict[str, float]:
    shown = list({run.trial.seed: run for run in runs if run.trial.seed in _SHOWN_SEEDS}.values())
    # Not the constants that a library prints, such as the versions in pytest's header.
    first = shown[0].series if shown else {}
    results = (name for name, one in first.items() if one.own or one.count > 1 or better_by_name(name))
    names = [name for name in results if all(name in run.series for run in shown)]
    return {name: statistics.mean(run.series[name].tail for run in shown) for name in names}
