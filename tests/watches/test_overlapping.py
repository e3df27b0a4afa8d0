"""What a watch makes of a release that follows a bad one."""

import pytest

from bisector.runs.exact import runs_by_candidate
from bisector.trial import Observation, Trial
from bisector.verdict import Verdict
from bisector.watches.answers import Ask, answer_of
from tests.rig.simulation import BUG
from tests.rig.watching import SimulatedServer


@pytest.mark.parametrize(
    ("faults", "news"),
    [
        (["loss", {"loss", "more loss"}, "more loss"], ["1.1 breaks", "1.2 breaks", "1.3 partly fixes"]),
        (["loss", {"loss", "crash"}, "loss"], ["1.1 breaks", "1.2 breaks", "1.3 partly fixes"]),
        (["loss", "accuracy", None], ["1.1 breaks", "1.2 partly fixes", "1.2 breaks", "1.3 fixes"]),
        ([{"loss", "accuracy"}, "accuracy", "accuracy"], ["1.1 breaks", "1.2 partly fixes"]),
        (
            ["other crash", {"crash", "other crash"}, "other crash"],
            ["1.1 breaks", "1.2 breaks", "1.3 partly fixes"],
        ),
        (["width", {"width", "loss"}, "loss"], ["1.1 changes the result of", "1.2 breaks", "1.3 partly fixes"]),
    ],
)
def test_each_step_is_news_once(server, faults, news):
    server.watch(explain=False)
    _, told = server.release({f"1.{minor}": fault for minor, fault in enumerate(faults, 1)})
    assert sorted(told) == sorted(f"toy {words} repro" for words in news)


def test_a_release_that_is_judged_again_is_not_held_to_a_later_backport(server):
    watch = server.watch(explain=False)
    checks, news = server.release({"1.1": None, "1.0.1": "crash"})
    server.edit(watch, min_effect=0.1)
    assert server.release({}) == (checks, news) and checks["1.1"] == "good"


def test_a_watch_for_the_fix_of_the_later_of_two_regressions_does_not_call_the_earlier_good(server):
    for minor, fault in enumerate([None, "loss", {"loss", "crash"}], 1):
        server.publish(f"1.{minor}", fault)
    assert server.post(f"bisections/{server.bisect(explain=False)['id']}/watch")["good"] == "1.1"
    checks, news = server.release({"1.4": "loss"})
    assert (checks["1.4"], news) == ("still_bad", ["toy 1.4 partly fixes repro"])


def test_an_accepted_nan_does_not_make_any_loss_good(server):
    watch = server.watch(explain=False)
    server.release({"1.1": "nan"})
    assert "cannot be caught" in server.edit(watch, good="1.1")["warnings"][0]
    checks, news = server.release({"1.2": "more loss"})
    assert checks["1.2"] in ("still_bad", "regressed") and "toy 1.2 fixes repro" not in news
    assert server.items("watches")[0]["good"] == "1.0"


def test_nothing_is_good_for_being_better_than_a_baseline_that_gives_nan(server):
    server.node.faults["1.0"] = {"nan"}
    assert "has not been run yet" in server.http.get(f"/watches/{server.watch()}").text
    assert server.release({"1.1": "more loss"})[1] == ["The watch on repro cannot judge toy 1.1"]


def test_a_bad_backport_and_what_waits_in_a_pause_are_on_the_card(server):
    watch = server.watch(explain=False)
    server.release({"1.1": None, "1.0.1": "crash"})
    assert "The backport 1.0.1 is bad" in server.http.get("/watches").text
    server.post(f"watches/{watch}/pause")
    server.edit(watch, min_effect=0.1)
    assert "Not judged while it is paused: 1.1." in server.http.get("/watches").text


def test_a_release_given_as_bad_that_is_not_leaves_nobody_waiting(server):
    server.publish("1.1", None)
    server.watch(bad="1.1")
    checks, news = server.release({"1.2": None})
    assert (checks["1.2"], news) == ("good", ["The watch on repro has no fix to wait for"])


@pytest.mark.parametrize(
    ("status", "tests", "effect"),
    [("passed", {}, "cannot_run"), ("failed", {}, "cannot_run"), ("failed", {"old": BUG, "other": None}, "same")],
)
def test_nothing_is_good_beside_a_bad_baseline_unless_its_tests_still_tell(status, tests, effect):
    runs = runs_by_candidate(Observation(Trial(one), status, tests=tests) for one in ("1.0", "1.1"))
    verdict = Verdict("no_difference", "", ends="same", both_ends="bad")
    assert answer_of(Ask("compare", "1.0", "1.1"), verdict, runs).effect == effect


def test_an_undelivered_notice_follows_the_watch_to_its_new_destination(machine, own_index):
    server = SimulatedServer(
        machine, own_index, destinations=dict.fromkeys(("default", "new"), f"webhook+{own_index.url}/x#s")
    )
    watch = server.watch(explain=False)
    server.release({"1.1": "crash"})
    server.send()
    [lost] = server.items("watches")[0]["undelivered"]
    server.edit(watch, notify=["new"])
    assert [(one["destination"], one["title"]) for one in server.items("notifications")] == [("new", lost["title"])]
