"""The outbox against loopback hosts, on both databases."""

import json
import time

import pytest
from sqlmodel import select, update

from bisector.errors import InputError
from bisector.settings import Settings
from bisector.store.database import now
from bisector.store.tables import OutboxRow, WatchRow
from bisector.watches import destinations, notices, outbox
from bisector.watches.policy import News
from tests.rig.github import GitHub
from tests.rig.loopback import Loopback

ISSUES = "/repos/team/alerts/issues"


@pytest.fixture
def github():
    with GitHub() as mock:
        yield mock


def announce(db, address, api="", message="It broke."):
    db.settings = db.settings.model_copy(update={"destinations": {"team": address}, "github_api_url": api})
    watch = WatchRow(id="w", created=0, name="gan.py", package="toy", repro_digest="", spec="", destinations='["team"]')
    with db.transaction() as session:
        notices.announce(session, db.settings, watch, News("regression", "1.1", message), [])


def send(db):
    """Without waiting for the pause. Gives the row and its pause."""
    with db.transaction() as session:
        session.exec(update(OutboxRow).values(not_before=0))
    outbox.send_next(db)
    with db.transaction() as session:
        row = session.exec(select(OutboxRow)).one()
        assert "github-secret" not in str(row.model_dump())
        return row.status, row.not_before - now(session)


@pytest.mark.parametrize(("issue", "path"), [("", ISSUES), ("/7", f"{ISSUES}/7/comments")])
def test_a_lost_answer_makes_no_duplicate(db, github, issue, path):
    github.created[path] += [{"body": None}] * 150
    github.lose_answer = True
    for _ in range(2):
        announce(db, f"github://github-secret@team/alerts{issue}", github.url, "long " * 20_000)
    assert [send(db)[0] for _ in range(3)] == ["waiting", "sent", "sent"]
    assert len(github.created[path]) == 151


@pytest.mark.parametrize(("issue", "path"), [("", ISSUES), ("/7", f"{ISSUES}/7/comments")])
def test_rate_limits_are_honoured(db, github, issue, path):
    reset = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": int(time.time()) + 900}
    github.refusals = [
        (403, {"Retry-After": "300"}, {}),
        (403, reset, {}),
        (403, {}, {"message": "secondary rate limit"}),
    ]
    announce(db, f"github://github-secret@team/alerts{issue}", github.url)
    assert [send(db) for _ in range(3)] == [("waiting", pytest.approx(pause, abs=20)) for pause in (300, 900, 60)]
    assert send(db)[0] == "sent"
    [created] = github.created[path]
    assert "It broke." in created["body"] and created.get("title") == (None if issue else "toy 1.1 breaks gan.py")


def test_an_answer_that_makes_no_sense_is_a_failure_like_any_other(db, github):
    github.lose_answer = True
    announce(db, "github://github-secret@team/alerts", github.url)
    send(db)
    github.documents[ISSUES] = b"<html>Sign in to the proxy</html>"
    assert send(db)[0] == "waiting"
    with db.transaction() as session:
        assert [one.detail for one in outbox.undelivered(session, "w")] == ["Sending it failed (JSONDecodeError)."]


@pytest.mark.parametrize("address", ["github://wrong@team/alerts", "github://github-secret@other/alerts"])
def test_a_refusal_is_final(db, github, address):
    announce(db, address, github.url)
    assert send(db)[0] == "failed"


def test_apprise(db):
    with Loopback() as chat:
        announce(db, chat.url.replace("http", "json"))
        assert send(db)[0] == "sent" and json.loads(chat.requests[0].body)["message"] == "It broke."


def test_a_mistyped_destination_is_refused_without_showing_it():
    with pytest.raises(InputError, match="'team' is none of") as refusal:
        destinations.validate(Settings(destinations={"team": "slak://hunter2"}))
    assert "hunter2" not in str(refusal.value)
