"""From a bisection to a watch that waits for its fix, is running, and has somebody to tell."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from sqlmodel import Session

from bisector import codec
from bisector.errors import InputError
from bisector.releases import Release
from bisector.report.schemas import Bisection
from bisector.repro.intake import Question
from bisector.settings import Settings
from bisector.store import advance, bisections
from bisector.store.tables import BisectionRow, WatchRow
from bisector.verdict import Progress
from bisector.watches import discovery, notices, owners, saved
from bisector.watches.policy import BAD, GOOD, News, Standing


def changes_for(session: Session, found: Bisection) -> dict[str, object]:
    """What turns the bisection's question into the watch's."""
    if found.before is None or found.direction != "regression":
        raise InputError("Only a bisection that found a regression can be watched for its fix.")
    if found.is_between_locks:
        raise InputError(f"A watch follows one package: add one on {found.package}, with the safe lock in the project.")
    row = bisections.get(session, found.id)
    marks = codec.decode(Progress, row.survey).marks
    # The release before the regression may be bad in another way.
    earlier = takewhile(lambda version: version != found.first, (one.version for one in advance.releases_of(row)))
    good = [version for version in earlier if version in marks and marks[version].status == "good"]
    is_bad = found.before in marks and marks[found.before].status == "bad"
    changes: dict[str, object] = {"good": good[-1] if good and is_bad else found.before}
    changes |= {"metric": found.metric} if len(found.findings) < 2 else {}
    return changes | ({"stop_after": found.first_steps} if found.first_steps else {})


def watch_for(
    session: Session,
    settings: Settings,
    found: Bisection,
    question: Question,
    history: Sequence[Release],
    audience: saved.Audience,
) -> WatchRow:
    """One that waits for this regression already is used if it is the owner's, or tells the same people."""
    owner, destinations = audience.owner, audience.destinations
    bisections.lock_owner(session, owner)
    wanted = saved.chosen(settings, destinations)
    for watch, bad in _waiting(session, bisections.get(session, found.id), found.first, owner):
        told = [name for name in codec.decode(list[str], watch.destinations) if name in settings.destinations]
        is_telling = told and not watch.paused and not owners.is_revoked(session, watch)
        if watch.owner == owner:
            watch = saved.lock(session, watch.id)
            added = wanted if destinations is not None or not told else []
            watch.destinations = codec.encode(list(dict.fromkeys([*told, *added])))
            owners.resume(session, watch, owner)
            _tell_of_backports(session, settings, watch, bad)
        elif not (is_telling and set(wanted) <= set(told)):
            continue
        discovery.unsettle(watch, discovery.backports(history, question.spec, found.first))
        return watch
    watch = saved.add(session, settings, question, history, audience)
    discovery.unsettle(watch, discovery.backports(history, question.spec, found.first))
    given = saved.checks(session, watch.id)[-1]
    given.bisection_id, given.first = found.id, found.first
    given.symptom = found.findings[0].symptom if len(found.findings) == 1 else None
    return watch


def _waiting(
    session: Session, bisection: BisectionRow, first: str | None, owner: str
) -> Iterator[tuple[WatchRow, Standing]]:
    """The watches whose newest release is still bad with this regression, the owner's first."""
    watches = [watch for watch in saved.listed(session) if watch.repro_digest == bisection.repro_digest]
    for watch in sorted(watches, key=lambda watch: watch.owner != owner):
        own = {check.release for check in saved.checks(session, watch.id) if check.bisection_id == bisection.id}
        *_, latest = judged = [one for one in saved.standings(session, watch.id) if one.status in GOOD + BAD]
        is_alike = watch.owner == owner and watch.package == bisection.package
        open_ones = (one for one in judged if one.status in BAD and one.against == latest.against)
        if latest.status in BAD and any(one.release in own or (is_alike and one.first == first) for one in open_ones):
            yield watch, latest


def _tell_of_backports(session: Session, settings: Settings, watch: WatchRow, bad: Standing) -> None:
    """Fixes that were found while it told nobody. A destination that has had one does not get it again."""
    for check in saved.checks(session, watch.id):
        if check.status == "fixed" and check.against == bad.against and check.first:
            row = session.get(BisectionRow, check.bisection_id) if check.bisection_id else None
            verdict = advance.verdict_of(row) if row else None
            finding = verdict.findings[0] if verdict and verdict.findings else None
            news = News("fix", check.first, check.message, check.bisection_id, finding)
            notices.announce(session, settings, watch, news, [])
