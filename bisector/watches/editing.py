"""Changing a watch's options or baseline. What was judged under the old ones is judged again where it still matters."""

import math
from collections.abc import Sequence

from packaging.version import Version
from sqlmodel import Session

from bisector import codec
from bisector.errors import InputError, NotFoundError
from bisector.report.questions import stored_options
from bisector.report.words import stored
from bisector.spec import Spec
from bisector.store.database import insert_new
from bisector.store.tables import CheckRow, WatchRow
from bisector.watches import outbox, saved
from bisector.watches.policy import BAD, GOOD, TROUBLED

_ALTER_NO_RESULT = {"good", "bad", "repository", "pre", "max_runs", "audit", "build"}
_ALTER_NO_RESULT |= {"explain", "explain_runs", "commit_runs"}
_ALTER_THE_VALUES = {"with", "env", "data", "python", "dependencies", "device", "gpus", "stop_after", "extra"}


def change_options(session: Session, watch: WatchRow, spec: Spec) -> None:
    old, new = stored_options(codec.decode(Spec, watch.spec)), stored_options(spec)
    changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
    watch.spec = codec.encode(spec)
    checks = saved.checks(session, watch.id)
    last_good = [one.release for one in saved.standings(session, watch.id) if one.status == "good"][-1]
    for check in checks:
        is_open = Version(check.release) >= Version(last_good) and not saved.is_a_baseline(check)
        had_no_answer = check.status in TROUBLED and check.against
        if (is_open and changed - _ALTER_NO_RESULT) or (had_no_answer and changed - {"good", "bad"}):
            saved.reset(session, check)
        # They could not stand in one chart with those to come.
        if changed & _ALTER_THE_VALUES:
            check.metrics = "{}"


def change_destinations(session: Session, watch: WatchRow, names: Sequence[str]) -> None:
    """What has not reached a destination that is dropped goes to those that there are now."""
    watch.destinations = codec.encode(names)
    for sending in outbox.undelivered(session, watch.id) if names else ():
        if sending.destination not in names:
            outbox.retry(session, *outbox.get(session, sending.id))


def accept(session: Session, watch: WatchRow, release: str) -> None:
    """Make it the baseline. Later releases that were held to an older one are judged again."""
    insert_new(session, CheckRow(watch_id=watch.id, release=release))
    checks = {check.release: check for check in saved.checks(session, watch.id)}
    accepted = checks[release]
    kept = (accepted.symptom, accepted.first) if _hides_regressions(accepted, checks) else (None, None)
    for check in checks.values():
        is_later = Version(check.release) > Version(release)
        if check is accepted or (is_later and (check.status not in GOOD or check.against is None)):
            saved.reset(session, check)
    accepted.status, accepted.message = "good", "Accepted as the baseline."
    accepted.symptom, accepted.first = kept


def _hides_regressions(check: CheckRow, checks: dict[str, CheckRow]) -> bool:
    """Whether any release would look good beside it: it crashes, or a number has become NaN, or all are gone."""
    symptom = stored.symptom_of(check.symptom or "") if check.status in BAD or saved.is_a_baseline(check) else None
    earlier = (one for one in checks.values() if Version(one.release) < Version(check.release))
    if symptom is None or symptom.test or not any(one.status in GOOD and not one.symptom for one in earlier):
        return False
    if symptom.kind in ("match", "no_match") or saved.is_a_baseline(check):
        return True
    good = checks.get(check.against or "")
    now, before = (codec.decode(dict[str, float], one.metrics if one else "{}") for one in (check, good))
    if not now:
        return symptom.kind == "failure" or bool(before and symptom.series)
    return any(math.isfinite(before.get(name, math.nan)) and not math.isfinite(value) for name, value in now.items())


def retry(session: Session, watch: WatchRow, release: str) -> None:
    check = next((check for check in saved.checks(session, watch.id) if check.release == release), None)
    if check is None:
        raise NotFoundError(f"Watch {watch.id} has no check of {release!r}.")
    if check.status not in TROUBLED:
        raise InputError(
            f"The check of {release} is {check.status.replace('_', ' ')}, so there is nothing to try again."
        )
    saved.reset(session, check)
    check.retried, check.not_before = True, 0
