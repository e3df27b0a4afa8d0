"""Whether a watch announces each regression and fix once and nothing else, over seeded histories of releases.

Only the runs are made up. The API, the database, the planner and the sending of notices are the real ones. Faults
overlap and are backported. Meanwhile the watch is edited, paused and given new baselines, and its destination fails.
"""

import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from tests.conftest import Machine
from tests.rig.index import PackageIndex
from tests.rig.simulated_node import HARM, harm_of
from tests.rig.watching import Chat, SimulatedServer

HISTORIES = 200
_LENGTH = 8
_EDITS = ({"min_effect": 0.05}, {"timeout": 600}, {"max_runs": 250}, {"env": {"A": "1"}}, {"notify": ["default"]})
News = tuple[str, str]
Harm = tuple[float, ...]


@dataclass(frozen=True)
class State:
    """Of one release. A crash hides the other faults, so `seen` is their harm in the last release that ran."""

    faults: frozenset[str] = frozenset()
    seen: Harm = (0, 0)
    # That of the last good release.
    tolerated: Harm = (0, 0)

    @property
    def crashes(self) -> bool:
        return "crash" in self.faults

    @property
    def is_bad(self) -> bool:
        return self.crashes or _is_worse(self.seen, self.tolerated)

    def followed_by(self, faults: frozenset[str]) -> tuple["State", list[str]]:
        """The next release, and the kinds of news that it is."""
        if "crash" in faults:
            return State(faults, self.seen, self.tolerated), [] if self.crashes else ["regression"]
        harm = harm_of(faults)
        is_bad = _is_worse(harm, self.tolerated)
        is_mended = self.crashes or (self.is_bad and (_is_worse(self.seen, harm) or not is_bad))
        news = ["fix"] * is_mended + ["regression"] * (is_bad and _is_worse(harm, self.seen))
        return State(faults, harm, self.tolerated if is_bad else harm), news


def _is_worse(one: Harm, other: Harm) -> bool:
    return any(a > b for a, b in zip(one, other, strict=True))


@dataclass
class Outcome:
    expected: Counter[News] = field(default_factory=Counter)
    # While the destination may still be down, and after it is back and "Send again" was used.
    told_or_shown: int = 0
    told: Counter[News] = field(default_factory=Counter)
    # Checks whose status is not the truth, and constraints that admit a release which was known to be bad.
    untrue: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)

    @property
    def is_right(self) -> bool:
        return self.told == self.expected and self.told_or_shown >= self.expected.total() and not self.untrue


class _Story:
    def __init__(self, seed: int, server: SimulatedServer, chat: Chat) -> None:
        self._draws, self._server, self._chat = random.Random(seed), server, chat
        self._watch, self._is_paused = server.watch(good="1.0"), False
        self._series: list[list[str]] = [["1.0"]]
        self._states, self.outcome = {"1.0": State()}, Outcome()

    def release(self) -> None:
        """It opens a series or patches any, and may gain or lose a fault or two."""
        draws, series = self._draws, self._series
        minor = draws.choice([len(series), len(series) - 1, len(series) - 1, draws.randrange(len(series))])
        parent = self._states[series[min(minor, len(series) - 1)][-1]]
        series += [[]] * (minor == len(series))
        series[minor] = [*series[minor], version := f"1.{minor}.{len(series[minor])}"]
        faults = parent.faults ^ set(draws.sample(["crash", *HARM], draws.choice([0, 1, 1, 2])))
        self._states[version], news = parent.followed_by(faults)
        self.outcome.expected.update((kind, version) for kind in news)
        self.outcome.steps.append(f"{version} {sorted(faults)}")
        self._server.publish(version, faults)

    def act(self) -> None:
        server, watch = self._server, self._watch
        action = self._draws.choice(["nothing", "downtime", "pause", "edit", "accept", "accept", "destination"])
        self.outcome.steps.append(action)
        if action == "downtime":
            return
        if action == "pause" or self._is_paused:
            self._is_paused = not self._is_paused
            server.post(f"watches/{watch}/{'pause' if self._is_paused else 'resume'}")
        if action == "destination":
            self._chat.status = self._draws.choice([200, 404, 503])
        self._catch_up()
        if action == "edit":
            server.edit(watch, **self._draws.choice(_EDITS))
        if action == "accept" and (state := self._states[newest := self._series[-1][-1]]).is_bad:
            server.edit(watch, good=newest)
            self._states[newest] = state if state.crashes else State(state.faults, state.seen, state.seen)

    def _catch_up(self) -> None:
        told = len(self._chat.notices)
        self._server.settle()
        self._server.send()
        for notice in self._chat.notices[told:]:
            admits = Requirement(notice["constraint"] or "toy==0").specifier.contains
            earlier = list(self._states)[: list(self._states).index(notice["release"] or "1.0") + 1]
            if bad := [version for version in earlier if self._states[version].is_bad and admits(version)]:
                self.outcome.untrue.append(f"{notice['constraint']} admits {bad}")

    def end(self) -> None:
        server, outcome = self._server, self.outcome
        server.post(f"watches/{self._watch}/resume")
        self._catch_up()
        [card] = server.items("watches")
        outcome.told_or_shown = len(self._chat.notices) + len(card["undelivered"])
        self._chat.status = 200
        for sending in card["undelivered"]:
            server.post(f"notifications/{sending['id']}/retry")
        self._catch_up()
        outcome.told.update((notice["kind"], notice["release"]) for notice in self._chat.notices)
        for check in sorted(card["checks"], key=lambda check: Version(check["release"])):
            wanted = ("regressed", "still_bad") if self._states[check["release"]].is_bad else ("good", "fixed")
            if check["status"] not in wanted:
                outcome.untrue.append(f"{check['release']} is {check['status']}: {check['message']}")


def lived(seed: int) -> Outcome:
    with tempfile.TemporaryDirectory() as folder, PackageIndex() as index, Chat() as chat:
        machine = Machine({"database_url": f"sqlite:///{folder}/db"}, Path(folder))
        server = SimulatedServer(machine, index, seed, seed % 2 == 1, destinations={"default": chat.address})
        story = _Story(seed, server, chat)
        for _ in range(_LENGTH):
            story.release()
            story.act()
        story.end()
        server.db.engine.dispose()
        return story.outcome


def main(count: int = HISTORIES, first: int = 0) -> int:
    real = missed = extra = untrue = 0
    for seed in range(first, first + count):
        found = lived(seed)
        lacking, surplus = found.expected - found.told, found.told - found.expected
        real, missed, extra = real + found.expected.total(), missed + lacking.total(), extra + surplus.total()
        untrue += len(found.untrue)
        if not found.is_right:
            print(
                f"history {seed}: missed {[*lacking]}, extra {[*surplus]}, {found.untrue}\n  {found.steps}", flush=True
            )
    print(
        f"{count} histories, {count * _LENGTH} releases, {real} regressions and fixes: {missed} missed, {extra} extra, "
        f"{untrue} untrue statuses or constraints"
    )
    return int(missed > 0 or untrue > 0 or extra >= count * _LENGTH / 100)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
