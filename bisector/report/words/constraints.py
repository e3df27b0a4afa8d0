"""The requirement that keeps a package away from every release that is known to be bad."""

from collections.abc import Mapping, Sequence
from itertools import takewhile

from bisector.commits import is_git_end
from bisector.search.bad_releases import faults
from bisector.search.conclusion import Conclusion
from bisector.verdict import Progress


def avoiding(package: str, versions: Sequence[str], is_good: Mapping[str, bool], start: str, *, upwards: bool) -> str:
    """It admits the nearest stretch of good releases from `start` on. `versions` ascend. Empty if there is none."""
    known = [version for version in versions if version in is_good and not is_git_end(version)]
    position = versions.index(start)
    ahead = versions[position:] if upwards else versions[position::-1]
    if (safe := next((version for version in ahead if version in known and is_good[version]), None)) is None:
        return ""
    below = list(takewhile(is_good.__getitem__, known[known.index(safe) :: -1]))
    above = list(takewhile(is_good.__getitem__, known[known.index(safe) :]))
    limits = [f">={below[-1]}"] if below[-1] != known[0] else []
    limits += [f"<{versions[versions.index(above[-1]) + 1]}"] if above[-1] != known[-1] else []
    return package + ",".join(limits) if limits else ""


def of_the_search(conclusion: Conclusion, shown: Progress) -> str:
    whole, lead = conclusion.search.whole.range, conclusion.boundaries[0]
    # Nobody is told to upgrade to what looks like the regression.
    if whole.finds_fix and lead.effect == "worse":
        return ""
    is_good = {one: mark.status == "good" for one, mark in shown.marks.items() if mark.status in ("good", "bad")}
    # One that fails in some other way cannot be tested for this symptom, and is still no release to use.
    for one, runs in conclusion.search.whole.history.exact.items():
        if runs and all(run.status == "failed" for run in runs):
            is_good.setdefault(one, False)
    start = lead.first if whole.finds_fix else lead.before
    return avoiding(whole.package, whole.ids, is_good, start, upwards=whole.finds_fix)


def of_the_other_findings(conclusion: Conclusion) -> str:
    """For when the leading one is a dependency's, and holding that back leaves the others."""
    whole = conclusion.search.whole.range
    _, *others = faults(conclusion)
    is_good = {one: True for fault in others for one in (fault.boundary.before, fault.boundary.first)}
    is_good |= {whole.good: True} | {one: False for fault in others for one in fault.shown}
    return avoiding(whole.package, whole.ids, is_good, whole.good, upwards=False)
