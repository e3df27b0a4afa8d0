"""What a watch's notifications say."""

from dataclasses import replace

from sqlmodel import Session

from bisector import codec
from bisector.errors import InputError
from bisector.report import assemble, documents
from bisector.report.markdown import escaped
from bisector.settings import Settings
from bisector.store.database import now
from bisector.store.tables import BisectionRow, WatchRow
from bisector.watches import outbox
from bisector.watches.destinations import Notification
from bisector.watches.policy import News

_TITLES = {
    "regression": "{release} breaks {name}",
    "change": "{release} changes the result of {name}",
    "fix": "{release} fixes {name}",
    "partial_fix": "{release} partly fixes {name}",
    "cannot_run": "The watch on {name} cannot run on {release}",
    "trouble": "The watch on {name} cannot judge {release}",
    "nothing_to_fix": "The watch on {name} has no fix to wait for",
}
# Programs that read the payload know only these.
_KINDS = {"partial_fix": "fix", "nothing_to_fix": "trouble"}


def announce(session: Session, settings: Settings, watch: WatchRow, news: News, constraints: list[str]) -> None:
    row = session.get(BisectionRow, news.bisection) if news.bisection else None
    summary = assemble.summary(session, row) if row else None
    finding, message = news.finding, news.message
    is_explained = summary is not None and finding is not None and summary.first == finding.first
    if summary and is_explained and news.kind in ("regression", "change"):
        message = " ".join(filter(None, (message, summary.explanation)))
    if constraints:
        message += f" Add the constraint{'s' * (len(constraints) > 1)} `{'` and `'.join(constraints)}`."
    if news.kind in ("cannot_run", "trouble"):
        message = f"{message.rstrip('.')}. To change options: `bisector watch edit {watch.id}`."
        message += f" To try again as it is: `bisector watch retry {watch.id}`."
    report = documents.markdown(session, row) if row else ""
    # The bisection's report leads with its own answer, which is not all of this news.
    if not is_explained or news.kind == "partial_fix":
        report = f"{escaped(message)}\n\n{report}".rstrip()
    release = f"{watch.package} {news.release}"
    if finding and finding.outcome == "range":
        release = f"A release of {watch.package} after {finding.before}, up to {finding.first},"
    notification = Notification(
        kind=_KINDS.get(news.kind, news.kind),
        title=_TITLES[news.kind].format(release=release, name=watch.name),
        message=message,
        report=report,
        link=outbox.link(settings, f"bisections/{row.id}" if row else f"watches/{watch.id}"),
        watch=watch.id,
        package=watch.package,
        release=news.release,
        bisection=summary.model_dump(mode="json") if summary else None,
        symptom=finding.symptom if finding else None,
        constraint=constraints[0] if constraints else None,
        constraints=tuple(constraints),
    )
    outbox.queue(session, watch, news.release, notification)


def send_a_test(session: Session, settings: Settings, watch: WatchRow) -> None:
    """It takes the place of an earlier one that has not got through."""
    if not codec.decode(list[str], watch.destinations):
        raise InputError("This watch notifies nobody. Edit it, and choose a destination.", "notify")
    message = f"This is how you will hear when a release of {watch.package} breaks or fixes {watch.name}."
    notification = outbox.of_the_watch(settings, watch, f"A test from the watch on {watch.name}", message)
    outbox.drop_unsent(session, watch.id, "test")
    outbox.queue(session, watch, str(now(session)), replace(notification, kind="test"))
