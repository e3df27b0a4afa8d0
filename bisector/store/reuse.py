"""Finished trials of earlier bisections that answer this one too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlmodel import Session, col, select

from bisector import codec
from bisector.settings import Settings
from bisector.spec import BAD_LOCK, GOOD_LOCK, Spec
from bisector.store import advance
from bisector.store.database import now
from bisector.store.states import TrialState
from bisector.store.tables import BisectionRow, ObservationRow, TrialRow
from bisector.trial import LIMITS, PORT_IN_USE, Answer, Lookup, Observation, Prefix, Setup, Trial

_DECIDE_A_RESULT = {
    "package",
    "requirements",
    "env",
    "data",
    "network",
    "gpus",
    "memory",
    "nightly",
    "extra",
    "project",
}
_DECIDE_A_RESULT |= {"bad_if", "good_if", "locks"}
_ONLY_CHOOSE_THE_PINS = {"locks", "requirements"}


@dataclass(frozen=True)
class Earlier:
    """A bisection's reuse key, and the observation of each request that it need not run, by its loans and prefix.

    Between two locks, the key starts with its `family`: that of all questions with the same code, whatever their locks.
    """

    key: str | None
    observations: dict[tuple[Trial | Lookup, bool, Prefix | None], int | None]

    @property
    def family(self) -> str:
        return (self.key or "").partition("-")[0]


def _key(row: BisectionRow, spec: Spec, setup: Setup, hardware: str, settings: Settings) -> str | None:
    """All that decides a trial's result besides the trial itself."""
    if spec.measures_cost:
        return None
    day = datetime.fromtimestamp(row.created, UTC).date().isoformat() if spec.dependencies == "latest" else None
    options = spec.model_dump(include=_DECIDE_A_RESULT)
    # The trials of a git: end have no recipe to say how it was installed.
    options |= {"build": True} if spec.build and spec.has_git_end else {}
    options |= {"stop_after": spec.stop_after} if spec.stop_after else {}
    where = hardware, replace(setup, notes=()), settings.index_url
    key = codec.digest(row.repro_digest, options, day, where)
    if not spec.code_digest:
        return key
    shared = {name: value for name, value in options.items() if name not in _ONLY_CHOOSE_THE_PINS}
    family = codec.digest(spec.code_digest, shared, hardware, setup.data_digest, setup.generation, settings.index_url)
    return f"{family}-{key}"


def is_reusable(spec: Spec, summary: Observation | Answer) -> bool:
    """Bad luck is not a fact: a failure to build, a limit or a failure that the network may have caused."""
    if isinstance(summary, Answer):
        replayed = None if summary.replayed and summary.replayed.out_of_time else summary.replayed
        facts = summary.difference, summary.requirements, summary.comparison, replayed, summary.script
        return any(fact is not None for fact in facts)
    unlucky = summary.failure is not None and (spec.network or summary.failure.kind in (*LIMITS, PORT_IN_USE))
    # How far a run gets before its time-out is luck too.
    unlucky |= summary.trial.prefix is not None and summary.trial.prefix.after_time_out
    return summary.status != "unbuildable" and bool(summary.sandbox) and not unlucky


def _holds_what_is_asked(spec: Spec, run: Observation) -> bool:
    """A name that is asked for is read in more places, such as `gap 0.3`."""
    if run.asked == spec.metric:
        return True
    return not any(series.on_request for series in run.series.values()) and spec.metric in (None, *run.series)


def find(session: Session, row: BisectionRow, setup: Setup, hardware: str, settings: Settings) -> Earlier:
    """It only reads, so it needs no lock."""
    spec, versions = advance.spec_of(row), {release.version for release in advance.releases_of(row)}
    earlier = Earlier(_key(row, spec, setup, hardware, settings), {})
    if earlier.key is None or spec.fresh:
        return earlier
    query = select(ObservationRow.id, ObservationRow.kind, ObservationRow.summary).order_by(col(ObservationRow.id))
    for observation_id, kind, summary in session.exec(query.where(ObservationRow.reuse_key == earlier.key)):
        if kind == "lookup":
            earlier.observations[codec.decode(Answer, summary).lookup, False, None] = observation_id
            continue
        run = codec.decode(Observation, summary)
        is_asked = spec.explain or spec.locks or spec.has_git_end or not run.trial.follows_the_verdict
        wanted = is_asked and (spec.shortcuts or not (run.trial.guide or run.loans))
        wanted = wanted and _holds_what_is_asked(spec, run)
        if wanted and run.trial.release in versions and run.seconds < spec.timeout:
            earlier.observations[run.trial, bool(run.loans), run.trial.prefix] = observation_id
    if spec.code_digest:
        for trial, observation_id in _runs_of_other_locks(session, spec, setup, earlier):
            earlier.observations.setdefault((trial, False, trial.prefix), observation_id)
    return earlier


def _runs_of_other_locks(
    session: Session, spec: Spec, setup: Setup, earlier: Earlier
) -> Iterator[tuple[Trial, int | None]]:
    """The runs of the same code in one of this question's two environments, each as a trial of that lock."""
    query = select(ObservationRow.id, ObservationRow.summary).order_by(col(ObservationRow.id))
    others = col(ObservationRow.reuse_key).startswith(earlier.family), ObservationRow.reuse_key != earlier.key
    for observation_id, summary in session.exec(query.where(*others, ObservationRow.kind == "run")):
        run = codec.decode(Observation, summary)
        trial = run.trial
        # A repeat is run anew. What has changed on the machine since then shows in it, and is not blamed on a pin.
        if trial.repetition or trial.overlay or trial.guide or trial.is_traced or run.loans:
            continue
        if run.seconds >= spec.timeout or not _holds_what_is_asked(spec, run):
            continue
        for lock, recipe in zip((GOOD_LOCK, BAD_LOCK), setup.locks, strict=True):
            # A duration is turned into steps by a run of the good lock.
            keeps_its_role = (trial.release, trial.recipe) == (lock, None) or not isinstance(spec.stop_after, str)
            if run.recipe == recipe and keeps_its_role:
                yield Trial(lock, trial.seed, purpose="ends", prefix=trial.prefix), observation_id


def adopt(session: Session, row: BisectionRow, earlier: Earlier) -> None:
    row.reuse_key, time = earlier.key, now(session)
    # Some may have been removed since they were found.
    found = col(ObservationRow.id).in_(earlier.observations.values()), col(ObservationRow.reuse_key).is_not(None)
    stored = set(session.exec(select(ObservationRow.id).where(*found)) if earlier.observations else ())
    session.add_all(
        TrialRow(
            bisection_id=row.id,
            state=TrialState.DONE,
            kind="run" if isinstance(request, Trial) else "lookup",
            release=request.release if isinstance(request, Trial) else "",
            request=codec.encode(request),
            created=time,
            finished=time,
            observation_id=observation_id,
            reused=True,
        )
        for (request, _, _), observation_id in earlier.observations.items()
        if observation_id in stored
    )
    session.flush()
