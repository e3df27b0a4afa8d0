"""Which lines are at fault: lay parts of one version of the culprit over the other, files first, then hunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bisector.explain.bench import Bench
from bisector.explain.narrowing import hunt, narrow
from bisector.explain.packages import Suspect
from bisector.trial import WHOLE_FILE, Difference, Lookup, Overlay
from bisector.verdict import Culprit

Change = tuple[str, int]


@dataclass(frozen=True)
class _Mixer:
    bench: Bench
    suspect: Suspect
    difference: Difference

    def flips(self, changes: Sequence[Change], reverts: bool, confirm: bool = False) -> bool | None:
        base, donor = (self.suspect.new, self.suspect.old) if reverts else (self.suspect.old, self.suspect.new)
        # One spelling for one mixture, so that its runs are found again.
        whole = {p for p, _ in changes if sum(path == p for path, _ in changes) == len(self.difference.files[p])}
        spelled = tuple(sorted({(path, WHOLE_FILE if path in whole else hunk) for path, hunk in changes}))
        side = self.bench.side(base, Overlay(donor, self.suspect.package, spelled, reverts), confirm=confirm)
        return None if side is None else (side == "old") == reverts

    def hunks(self, changes: Sequence[Change]) -> list[Change]:
        files = self.difference.files
        return [(p, n) for p, hunk in sorted(changes) for n in (range(len(files[p])) if hunk == WHOLE_FILE else [hunk])]

    def patch(self, changes: Sequence[Change]) -> str:
        text, previous = "", None
        for path, number in self.hunks(changes):
            hunk = self.difference.files[path][number].text
            if path != previous:
                old = "/dev/null" if hunk.startswith("@@ -0,0 ") else f"a/{path}"
                text, previous = f"{text}--- {old}\n+++ b/{path}\n", path
            text += hunk
        return text


def which_lines(bench: Bench, suspect: Suspect, culprit: Culprit) -> Iterator[Culprit]:
    """Ever narrower culprits, so that the last one stands when the budget ends."""
    traces = bench.executed(suspect.old), bench.executed(suspect.new)
    loaded = tuple(sorted(traces[0].keys() | traces[1].keys()))
    difference = bench.answer(Lookup("diff", suspect.package, suspect.old, suspect.new, loaded)).difference
    if difference is None or not loaded:
        return
    mixer = _Mixer(bench, suspect, difference)

    def was_called(change: Change) -> bool:
        """Whether the repro itself, rather than an import, ran a function that the hunk touches."""
        path, hunk = change[0], difference.files[change[0]][change[1]]
        scopes = hunk.old_scopes, hunk.new_scopes
        return any(
            line and line in trace.get(path, ()) for trace, lines in zip(traces, scopes, strict=True) for line in lines
        )

    every = [(path, WHOLE_FILE) for path in difference.files]
    called = [change for change in every if any(map(was_called, mixer.hunks([change])))]
    for reverts in (False, True):
        flips = partial(mixer.flips, reverts=reverts)
        files = next((files for files in (called, every) if files and flips(files)), [])
        if not files and (not every or flips(every) is False):
            if difference.compiled and (not every or flips(every, confirm=True) is False):
                yield replace(culprit, narrowed="compiled")
            return
        if files := files or hunt(called, flips):
            break
    else:
        return

    def described(changes: Sequence[Change]) -> Culprit:
        return replace(culprit, files=tuple(sorted({path for path, _ in changes})), patch=mixer.patch(changes))

    files = narrow(files, flips)
    if not flips(files):
        return
    yield replace(described(files), narrowed="files")
    hunks = mixer.hunks(files)
    likely = [hunk for hunk in hunks if was_called(hunk)]
    hunks = narrow(likely if likely and flips(likely) else hunks, flips)
    if not flips(hunks, confirm=True):
        # Steering runs misled, so nothing narrower than the package is claimed.
        yield culprit
        return
    found = replace(described(hunks), narrowed="hunks", confirmed=("reverted" if reverts else "applied",))
    yield found
    if mixer.flips(hunks, not reverts, confirm=True):
        yield replace(found, confirmed=("applied", "reverted"))
