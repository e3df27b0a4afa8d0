"""Finished trials of earlier bisections that answer this one too."""

from datetime import UTC, datetime

from sqlmodel import Session, col, select

from bisector import codec
from bisector.metrics.text import is_metric
from bisector.releases import Release
from bisector.settings import Settings
from bisector.spec import Spec
from bisector.store.database import now
from bisector.store.tables import BisectionRow, ObservationRow, TrialRow
from bisector.trial import Answer, Lookup, Observation, Trial

# Raise this when a change to the probe, the runner or the parsers changes what a trial gives.
_GENERATION = 1


def reuse_key(row: BisectionRow, spec: Spec, settings: Settings) -> str | None:
    """All that decides a trial's result besides the trial itself."""
    if spec.measures_cost:
        return None
    day = datetime.fromtimestamp(row.created, UTC).date().isoformat() if spec.dependencies == "latest" else None
    options = spec.model_dump(
        include={"package", "requirements", "env", "data", "network", "gpus", "memory", "nightly"}
    )
    read_specially = spec.metric if spec.metric and not is_metric(spec.metric) else None
    where = row.hardware, row.setup, settings.index_url
    return codec.digest(_GENERATION, row.repro_digest, options, day, read_specially, where)


def is_reusable(summary: Observation | Answer) -> bool:
    """A failure to build or to get a device may be mended by tomorrow, and a list of releases grows."""
    if isinstance(summary, Answer):
        return summary.difference is not None
    return summary.status != "unbuildable" and bool(summary.sandbox)


def adopt(session: Session, row: BisectionRow, spec: Spec, releases: list[Release]) -> None:
    if row.reuse_key is None or spec.fresh:
        return
    versions = {release.version for release in releases}
    query = select(ObservationRow.id, ObservationRow.kind, ObservationRow.summary).order_by(col(ObservationRow.id))
    latest: dict[Trial | Lookup, tuple[int | None, Trial | Lookup]] = {}
    for observation_id, kind, summary in session.exec(query.where(ObservationRow.reuse_key == row.reuse_key)):
        if kind == "lookup":
            lookup = codec.decode(Answer, summary).lookup
            latest[lookup] = observation_id, lookup
            continue
        run = codec.decode(Observation, summary)
        # Under another time-out, the run might have ended otherwise.
        timed_out = run.failure is not None and run.failure.kind == "time-out"
        wanted = spec.explain or run.trial.purpose != "explain"
        if wanted and run.trial.release in versions and timed_out == (run.seconds >= spec.timeout):
            latest[run.trial] = observation_id, run.trial
    time = now(session)
    session.add_all(
        TrialRow(
            bisection_id=row.id,
            state="done",
            kind="run" if isinstance(request, Trial) else "lookup",
            release=request.release if isinstance(request, Trial) else "",
            request=codec.encode(request),
            created=time,
            finished=time,
            observation_id=observation_id,
            reused=True,
        )
        for observation_id, request in latest.values()
    )
    session.flush()
