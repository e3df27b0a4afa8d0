"""The smallest patch that brings the change: lay parts of one version of a package over the other, files, then hunks.

A patch can be applied to the old version, or reverted in the new one. Both are tried: often only one way runs.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from bisector import tuning
from bisector.explain.asking import both, looking_ahead
from bisector.explain.cause import Suspect
from bisector.explain.minimiser import minimise, smallest_group
from bisector.explain.oracle import Oracle
from bisector.trial import WHOLE_FILE, Difference, Lookup, Observation, Overlay
from bisector.verdict import Culprit

# (path, the number of a hunk or WHOLE_FILE)
Edit = tuple[str, int]


@dataclass(frozen=True)
class _Patcher:
    oracle: Oracle
    suspect: Suspect
    difference: Difference
    # An old run and a new one, which recorded the functions that they called.
    traces: tuple[Observation, Observation]
    # Whether each mixture so far could run.
    ran: list[bool] = field(default_factory=list)

    @property
    def all_files(self) -> list[Edit]:
        return [(path, WHOLE_FILE) for path in self.difference.files]

    def flips(self, edits: Sequence[Edit], reverts: bool, confirm: bool = False) -> bool | None:
        """Whether applying them makes the old version new or, with `reverts`, reverting them makes the new one old."""
        base, donor = (self.suspect.new, self.suspect.old) if reverts else (self.suspect.old, self.suspect.new)
        # One spelling for one mixture, so that its runs are found again.
        whole = {p for p, _ in edits if sum(path == p for path, _ in edits) == len(self.difference.files[p])}
        spelled = tuple(sorted({(path, WHOLE_FILE if path in whole else hunk) for path, hunk in edits}))
        side = self.oracle.side(base, Overlay(donor, self.suspect.package, spelled, reverts), confirm=confirm)
        self.ran.append(side is not None)
        return None if side is None else (side == "old") == reverts

    def hunks(self, edits: Sequence[Edit]) -> list[Edit]:
        files = self.difference.files
        return [(p, n) for p, hunk in sorted(edits) for n in (range(len(files[p])) if hunk == WHOLE_FILE else [hunk])]

    def likely(self, edits: Sequence[Edit]) -> list[Edit]:
        """Those in functions that the repro called, the likeliest first."""
        return sorted(filter(self._was_called, edits), key=self._change_in_code_reached, reverse=True)

    def _was_called(self, edit: Edit) -> bool:
        """By the repro itself, rather than by an import."""
        return any(
            line and line in trace.executed.get(path, ())
            for path, number in self.hunks([edit])
            for hunk in [self.difference.files[path][number]]
            for trace, lines in zip(self.traces, (hunk.old_scopes, hunk.new_scopes), strict=True)
            for line in lines
        )

    def _change_in_code_reached(self, edit: Edit) -> int:
        """How many more functions are called from its lines in one release than in the other."""
        most = 0
        for path, number in self.hunks([edit]):
            hunk = self.difference.files[path][number]
            old, new = (
                sum(count for line, count in trace.reached.get(path, ()) if start < line <= end)
                for trace, (start, end) in zip(self.traces, (hunk.old_span, hunk.new_span), strict=True)
            )
            most = max(most, abs(old - new))
        return most

    def with_patch(self, culprit: Culprit, edits: Sequence[Edit]) -> Culprit:
        text, previous = "", None
        for path, number in self.hunks(edits):
            hunk = self.difference.files[path][number].text
            if path != previous:
                old = "/dev/null" if hunk.startswith("@@ -0,0 ") else f"a/{path}"
                text, previous = f"{text}--- {old}\n+++ b/{path}\n", path
            text += hunk
        return replace(culprit, files=tuple(sorted({path for path, _ in edits})), patch=text)


def narrower_patches(oracle: Oracle, suspect: Suspect, culprit: Culprit) -> Iterator[Culprit]:
    """Ever narrower culprits, so that the last one stands when the runs are spent."""
    traces = both(*(partial(oracle.run, replace(oracle.trial(one), trace=True)) for one in (suspect.old, suspect.new)))
    loaded = tuple(sorted(traces[0].executed.keys() | traces[1].executed.keys()))
    difference = oracle.answer(Lookup("diff", suspect.package, suspect.old, suspect.new, loaded)).difference
    if difference is None or not loaded:
        return
    patcher = _Patcher(oracle, suspect, difference, traces)
    files, reverts = _fewest_files(patcher)
    if files is None:
        may_be_compiled = difference.compiled and not difference.left_out
        if may_be_compiled and (
            not difference.files or patcher.flips(patcher.all_files, reverts, confirm=True) is False
        ):
            yield replace(culprit, narrowed="compiled")
    elif files:
        if len(files) <= tuning.MOST_FILES_TO_NAME:
            yield replace(patcher.with_patch(culprit, files), narrowed="files")
        yield from _confirmed(patcher, culprit, *_fewest_hunks(patcher, patcher.hunks(files), reverts))


def _fewest_files(patcher: _Patcher) -> tuple[list[Edit] | None, bool]:
    """With whether they flip by being reverted. None if swapping all files changes nothing; empty if not known."""
    every = patcher.all_files
    called, data = patcher.likely(every), [edit for edit in every if not edit[0].endswith(".py")]
    for reverts in (False, True):
        flips = partial(patcher.flips, reverts=reverts)
        swapped = next((files for files in (called, every) if files and flips(files)), [])
        if not swapped and (not every or flips(every) is False):
            return None, reverts
        # Where no whole swap runs, single files are the only way in, so more of them may fail.
        patience = tuning.FILE_PATIENCE if swapped else tuning.HUNK_PATIENCE
        files = smallest_group(called, flips, patience)
        if not files and swapped is every:
            files = smallest_group(data, flips, patience)
        if files or swapped:
            return files or swapped, reverts
    # No file runs apart from the others, but in a small change one hunk may.
    hunks = patcher.likely(patcher.hunks(called))
    is_small = len(hunks) <= tuning.HUNK_PATIENCE
    return smallest_group(hunks, partial(patcher.flips, reverts=False), tuning.HUNK_PATIENCE) if is_small else [], False


def _fewest_hunks(patcher: _Patcher, hunks: list[Edit], reverts: bool) -> tuple[list[Edit], bool]:
    """With whether they flip by being reverted. Empty if too many of them do not run apart."""
    flips, mixtures_before = partial(patcher.flips, reverts=reverts), len(patcher.ran)
    hunks = smallest_group(patcher.likely(hunks), flips, tuning.HUNK_PATIENCE) or hunks
    # A hunk may need its neighbours in one release, and run without them in the other.
    if len(hunks) > 1 and not all(patcher.ran[mixtures_before:]):
        other_way = smallest_group(
            patcher.likely(hunks), partial(patcher.flips, reverts=not reverts), tuning.HUNK_PATIENCE
        )
        if len(other_way) == 1:
            return other_way, not reverts
        if len(hunks) > tuning.MOST_HUNKS_TO_SEPARATE:
            return [], reverts
    return minimise(hunks, flips), reverts


def _confirmed(patcher: _Patcher, culprit: Culprit, hunks: list[Edit], reverts: bool) -> Iterator[Culprit]:
    """The runs so far only steered. Now the hunks have to flip for sure, and then the other way too."""
    if not hunks:
        return
    this_way, other_way = (partial(patcher.flips, hunks, way, confirm=True) for way in (reverts, not reverts))
    if not looking_ahead(this_way, other_way):
        yield culprit
        return
    found = replace(
        patcher.with_patch(culprit, hunks), narrowed="hunks", confirmed=("reverted" if reverts else "applied",)
    )
    yield found
    if flips := other_way():
        yield replace(found, confirmed=("applied", "reverted"))
    elif flips is False:
        yield replace(found, partial=True)
        if whole := _with_the_rest(patcher, hunks, not reverts):
            yield replace(patcher.with_patch(found, whole), confirmed=("applied", "reverted"))


def _with_the_rest(patcher: _Patcher, hunks: list[Edit], reverts: bool) -> list[Edit]:
    """Hunks that flip only one way are a part of the cause. These are they and the rest of it; empty if not found."""
    flips = partial(patcher.flips, reverts=reverts)
    others = [hunk for hunk in patcher.hunks(patcher.all_files) if hunk not in hunks]
    for rest in (patcher.likely(others), others):
        if 0 < len(rest) <= tuning.MOST_HUNKS_TO_SEPARATE and flips([*hunks, *rest]):
            whole = [*hunks, *minimise(rest, flips, hunks)]
            return whole if all(patcher.flips(whole, way, confirm=True) for way in (False, True)) else []
    return []


def remains_without_the_patch(oracle: Oracle, suspect: Suspect, culprit: Culprit) -> bool:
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
