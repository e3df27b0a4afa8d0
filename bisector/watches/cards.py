"""A watch as people and programs see it: its checks, what it waits for, and what is wrong with it."""

from dataclasses import asdict

from packaging.version import Version
from sqlmodel import Session

from bisector import codec
from bisector.report.assemble import moment
from bisector.report.schemas import Check, Watch
from bisector.settings import Settings
from bisector.store.database import now
from bisector.store.tables import CheckRow, TokenRow, WatchRow
from bisector.watches import outbox, owners, saved
from bisector.watches.policy import BAD, GOOD, bad_with

_HIDES_REGRESSIONS = (
    "Any release would look good beside the baseline {baseline} ({symptom}), so they are compared with {good} in its "
    "place. While they are like {baseline}, a regression that this hides cannot be caught."
)


def describe(session: Session, settings: Settings, row: WatchRow) -> Watch:
    rows, standings, time = saved.checks(session, row.id), saved.standings(session, row.id), now(session)
    latest = [one for one in standings if one.status in GOOD + BAD][-1]
    since = [one.first or one.release for one in bad_with(standings, latest)] if latest.status in BAD else []
    notify, undelivered = codec.decode(list[str], row.destinations), outbox.undelivered(session, row.id)
    token, is_revoked = session.get(TokenRow, row.owner) if row.owner else None, owners.is_revoked(session, row)
    baseline, good = [*filter(saved.is_a_baseline, rows)][-1], [one for one in standings if one.status in GOOD][-1]
    warnings = [owners.REVOKED] if is_revoked else []
    if baseline.symptom and latest.status in BAD and latest.symptom == baseline.symptom:
        warnings.append(
            _HIDES_REGRESSIONS.format(baseline=baseline.release, symptom=baseline.symptom, good=good.release)
        )
    return Watch(
        **row.model_dump(include={"id", "name", "package", "repository"}),
        paused=row.paused or is_revoked,
        good=good.release,
        baseline=baseline.release,
        waits_on=latest.release if latest.status in BAD else None,
        last_uploaded=max(reversed(rows), key=lambda check: check.uploaded).release,
        bad_since=min(since, key=Version, default=None),
        notify=notify,
        owner=token.name if token else "a revoked token" if is_revoked else row.owner,
        looked=moment(row.looked) if row.looked else None,
        trouble=row.trouble or None,
        warnings=warnings + _on_destinations(settings, notify),
        failed_notifications=[one for one in undelivered if one.status == "failed"],
        undelivered=undelivered,
        checks=[
            Check(
                **asdict(standing),
                message=_why_it_waits(row, check, time) if check.status == "waiting" else check.message,
                bisection=check.bisection_id,
                metrics=codec.decode(dict[str, float], check.metrics),
            )
            for check, standing in zip(rows, standings, strict=True)
        ],
    )


def _on_destinations(settings: Settings, notify: list[str]) -> list[str]:
    if not settings.destinations:
        return ["This server has no destination, so nobody is told. An admin sets them in BISECTOR_DESTINATIONS."]
    if not notify:
        names = ", ".join(settings.destinations)
        return [f"It has no destination, so nobody is told. Edit it, and choose from {names}."]
    gone = [name for name in notify if name not in settings.destinations]
    return [f"The server no longer has the destination {name!r}. Edit the watch." for name in gone]


def _why_it_waits(watch: WatchRow, check: CheckRow, time: float) -> str:
    if watch.paused:
        return "The watch is paused."
    if check.not_before <= time:
        return "It waits for its turn: a watch runs one check at a time."
    until = f"{moment(check.not_before):%Y-%m-%d %H:%M} UTC"
    if check.message:
        return f"{check.message} It is tried again at {until}."
    return f"It cools down until {until}, which gives the index time to pull a malicious release."
