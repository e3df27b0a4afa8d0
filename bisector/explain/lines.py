"""Which lines are at fault: lay parts of one version of the culprit over the other, files first, then hunks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from bisector.explain.crossings import Suspect
from bisector.explain.minimiser import minimise, sift
from bisector.explain.oracle import Oracle
from bisector.trial import WHOLE_FILE, Difference, Lookup, Observation, Overlay
from bisector.verdict import Culprit

Edit = tuple[str, int]
# Mixtures that may fail to run before a way of narrowing is given up.
_FILE_PATIENCE = 4
_HUNK_PATIENCE = 12
# More files than this say no more than the package does.
_MOST_FILES = 10
# More hunks than this that will not run apart cannot be untangled within any budget.
_MOST_TANGLED = 60


@dataclass(frozen=True)
class _Mixer:
    oracle: Oracle
    suspect: Suspect
    difference: Difference
    traces: tuple[Observation, Observation]
    # Whether each mixture so far could run.
    ran: list[bool] = field(default_factory=list)

    def flips(self, changes: Sequence[Edit], reverts: bool, confirm: bool = False) -> bool | None:
        base, donor = (self.suspect.new, self.suspect.old) if reverts else (self.suspect.old, self.suspect.new)
        # One spelling for one mixture, so that its runs are found again.
        whole = {p for p, _ in changes if sum(path == p for path, _ in changes) == len(self.difference.files[p])}
        spelled = tuple(sorted({(path, WHOLE_FILE if path in whole else hunk) for path, hunk in changes}))
        side = self.oracle.side(base, Overlay(donor, self.suspect.package, spelled, reverts), confirm=confirm)
        self.ran.append(side is not None)
        return None if side is None else (side == "old") == reverts

    def hunks(self, changes: Sequence[Edit]) -> list[Edit]:
        files = self.difference.files
        return [(p, n) for p, hunk in sorted(changes) for n in (range(len(files[p])) if hunk == WHOLE_FILE else [hunk])]

    def was_called(self, change: Edit) -> bool:
        """Whether the repro itself, rather than an import, ran a function that the change touches."""
        return any(
            line and line in trace.executed.get(path, ())
            for path, number in self.hunks([change])
            for hunk in [self.difference.files[path][number]]
            for trace, lines in zip(self.traces, (hunk.old_scopes, hunk.new_scopes), strict=True)
            for line in lines
        )

    def _imbalance(self, change: Edit) -> int:
        """How much more code is reached through the change's lines in one release than in the other."""
        most = 0
        for path, number in self.hunks([change]):
            hunk = self.difference.files[path][number]
            old, new = (
                sum(count for line, count in trace.reached.get(path, ()) if start < line <= end)
                for trace, (start, end) in zip(self.traces, (hunk.old_span, hunk.new_span), strict=True)
            )
            most = max(most, abs(old - new))
        return most

    def likely(self, changes: Sequence[Edit]) -> list[Edit]:
        return sorted(filter(self.was_called, changes), key=self._imbalance, reverse=True)

    def patch(self, changes: Sequence[Edit]) -> str:
        text, previous = "", None
        for path, number in self.hunks(changes):
            hunk = self.difference.files[path][number].text
            if path != previous:
                old = "/dev/null" if hunk.startswith("@@ -0,0 ") else f"a/{path}"
                text, previous = f"{text}--- {old}\n+++ b/{path}\n", path
            text += hunk
        return text


def which_lines(oracle: Oracle, suspect: Suspect, culprit: Culprit) -> Iterator[Culprit]:
    """Ever narrower culprits, so that the last one stands when the budget ends."""
    traces = oracle.traced(suspect.old), oracle.traced(suspect.new)
    loaded = tuple(sorted(traces[0].executed.keys() | traces[1].executed.keys()))
    difference = oracle.answer(Lookup("diff", suspect.package, suspect.old, suspect.new, loaded)).difference
    if difference is None or not loaded:
        return
    mixer = _Mixer(oracle, suspect, difference, traces)

    every = [(path, WHOLE_FILE) for path in difference.files]
    called = mixer.likely(every)
    data = [edit for edit in every if not edit[0].endswith(".py")]
    for reverts in (False, True):
        flips = partial(mixer.flips, reverts=reverts)
        files = next((files for files in (called, every) if files and flips(files)), [])
        if not files and (not every or flips(every) is False):
            if difference.compiled and not difference.left_out and (not every or flips(every, confirm=True) is False):
                yield replace(culprit, narrowed="compiled")
            return
        # With no whole swap that runs, this is the only way in, so it gets longer.
        patience = _FILE_PATIENCE if files else _HUNK_PATIENCE
        if files := sift(called, flips, patience) or (sift(data, flips, patience) if files is every else []) or files:
            break
    else:
        # No file runs apart from the others, but in a small change one hunk may.
        likely, reverts = mixer.likely(mixer.hunks(called)), False
        if len(likely) > _HUNK_PATIENCE or not (
            files := sift(likely, partial(mixer.flips, reverts=False), _HUNK_PATIENCE)
        ):
            return

    def described(changes: Sequence[Edit]) -> Culprit:
        return replace(culprit, files=tuple(sorted({path for path, _ in changes})), patch=mixer.patch(changes))

    if len(files) <= _MOST_FILES:
        yield replace(described(files), narrowed="files")
    hunks, reverts = _fewest_hunks(mixer, mixer.hunks(files), reverts)
    if not hunks:
        return
    if not mixer.flips(hunks, reverts, confirm=True):
        # Steering runs misled, so nothing narrower than the package is claimed.
        yield culprit
        return
    found = replace(described(hunks), narrowed="hunks", confirmed=("reverted" if reverts else "applied",))
    yield found
    other_way = mixer.flips(hunks, not reverts, confirm=True)
    yield replace(
        found, confirmed=("applied", "reverted") if other_way else found.confirmed, partial=other_way is False
    )
    if other_way is False and (whole := _with_the_rest(mixer, hunks, not reverts)):
        yield replace(described(whole), narrowed="hunks", confirmed=("applied", "reverted"))


def _with_the_rest(mixer: _Mixer, hunks: list[Edit], reverts: bool) -> list[Edit]:
    """Hunks that flip only one way are a part of the cause. These are they and the others, or none if not found."""
    flips = partial(mixer.flips, reverts=reverts)
    every = mixer.hunks([(path, WHOLE_FILE) for path in mixer.difference.files])
    others = [hunk for hunk in every if hunk not in hunks]
    for rest in (mixer.likely(others), others):
        if 0 < len(rest) <= _MOST_TANGLED and flips([*hunks, *rest]):
            whole = [*hunks, *minimise(rest, flips, hunks)]
            return whole if all(mixer.flips(whole, way, confirm=True) for way in (False, True)) else []
    return []


def outlasts_its_patch(oracle: Oracle, suspect: Suspect, culprit: Culprit) -> bool:
    """Whether the new release still has the change once the lines of one of its commits are taken out."""
    difference = oracle.answer(Lookup("diff", suspect.package, suspect.old, suspect.new, culprit.files)).difference
    own = _changed_lines(culprit.patch)
    edits = tuple(
        (path, number)
        for path in culprit.files
        for number, hunk in enumerate(difference.files.get(path, ()) if difference else ())
        if _changed_lines(hunk.text) & own
    )
    if {path for path, _ in edits} != set(culprit.files):
        return False
    overlay = Overlay(suspect.old, suspect.package, edits, reverts=True)
    return oracle.side(suspect.new, overlay) == "new" and oracle.side(suspect.new, overlay, confirm=True) == "new"


def _changed_lines(patch: str) -> set[str]:
    return {line for line in patch.split("\n") if re.match(r"[+-](?!\+\+ |-- ).*\w", line)}


def _fewest_hunks(mixer: _Mixer, hunks: list[Edit], reverts: bool) -> tuple[list[Edit], bool]:
    """As few of the hunks as still flip, or none if they are too tangled; and whether they do by being reverted."""
    flips, likely, since = partial(mixer.flips, reverts=reverts), mixer.likely(hunks), len(mixer.ran)
    hunks = sift(likely, flips, _HUNK_PATIENCE) or hunks
    # A hunk may need its neighbours in one release, and run without them in the other.
    if len(hunks) > 1 and not all(mixer.ran[since:]):
        other_way = sift(mixer.likely(hunks), partial(mixer.flips, reverts=not reverts), _HUNK_PATIENCE)
        if len(other_way) == 1:
            return other_way, not reverts
        if len(hunks) > _MOST_TANGLED:
            return [], reverts
    return minimise(hunks, flips), reverts
