"""Pins from another year than the release. Only what such a pin needs is moved off the release's day."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from packaging.requirements import Requirement
from packaging.version import Version

from bisector.index.client import PAGE_SECONDS, Index, first_upload
from bisector.locks.requirements import exact_version
from bisector.releases import GRACE
from bisector.repro.needs import TORCH_COMPANIONS
from workers.environments.solver import Solution, Solver, Terms
from workers.execution.task import Task, UntestableError

# torchvision's release for a torch may come a little later; the torch that it requires picks it.
_COMPANION_LAG = timedelta(days=30)
_MOST_NAMED = 4


def moves(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    moved = [name for name in sorted(before.keys() & after.keys()) if Version(before[name]) != Version(after[name])]
    return ", ".join(f"{name} from {before[name]} to {after[name]}" for name in moved)


def _named(names: Iterable[str], versions: Mapping[str, str]) -> str:
    pins = [f"{name} {versions[name]}" for name in sorted(names) if name in versions]
    return ", ".join(pins[:_MOST_NAMED]) + (f" and {len(pins) - _MOST_NAMED} more" if len(pins) > _MOST_NAMED else "")


@dataclass(frozen=True)
class Dating:
    solver: Solver
    index: Index
    task: Task

    def solve(self, terms: Terms, *, thorough: bool = False) -> tuple[Solution, list[str]]:
        """With a sentence for each kind of move. If `thorough`, an older pin takes even shared dependencies along."""
        if terms.cutoff is None:
            return self.solver.solve(terms, self.task), []
        days, newer = self._asked(terms, terms.cutoff)
        dated = replace(terms, days=days)
        notes: list[str] = []
        try:
            solution = self.solver.solve(dated, self.task)
        except UntestableError:
            later = max(filter(None, days.values()), default=terms.cutoff)
            if later <= terms.cutoff:
                raise
            solution, notes = self._around_newer(dated, newer, later)
        suited, more = self._suit_older(solution, terms.cutoff, thorough)
        return suited, notes + more

    def _asked(self, terms: Terms, cutoff: datetime) -> tuple[dict[str, datetime | None], list[str]]:
        """Later cut-offs for what the user asked for, and the names of what did not exist yet."""
        days: dict[str, datetime | None] = {}
        newer = []
        lines = [line for line in map(Requirement, terms.requirements) if line.name != terms.package]
        for line in lines:
            files = self.index.files(line.name, PAGE_SECONDS)
            matching = [file for version in line.specifier.filter(files) for file in files[version]]
            first = first_upload(matching)
            if first and first > cutoff:
                newer.append(line.name)
                days[line.name] = first + GRACE
            if exact_version(line):
                # A wheel for this Python may have been added late.
                uploads = [file.upload_time for file in matching if file.upload_time]
                days[line.name] = max(cutoff, max(uploads) + GRACE) if uploads else None
        if terms.package == "torch" or "torch" in newer:
            for line in lines:
                if line.name in TORCH_COMPANIONS:
                    days.setdefault(line.name, (days.get("torch") or cutoff) + _COMPANION_LAG)
        return days, newer

    def _around_newer(self, terms: Terms, newer: list[str], later: datetime) -> tuple[Solution, list[str]]:
        """Resolve as of the pin's day, but prefer every version that the release would have had without the pin."""
        own = self._without(terms, newer)
        solution = self.solver.solve(replace(terms, cutoff=later, preferred=own), self.task)
        pins = _named(newer or terms.days, solution.versions)
        notes = [f"What only {pins} needs is as of {later:%Y-%m-%d}, since that came after the release under test."]
        if moved := moves(own, solution.versions):
            notes.append(f"For {terms.package} {terms.version}, {pins} also moved {moved}.")
        return solution, notes

    def _without(self, terms: Terms, names: list[str]) -> dict[str, str]:
        others = tuple(line for line in terms.requirements if Requirement(line).name not in names)
        alone = replace(terms, requirements=others, excluded=tuple(names))
        # The pin may call for a Python for which the release's day had no wheels.
        for minor in range(int(terms.python[2:]), 6, -1):
            with contextlib.suppress(UntestableError):
                return self.solver.solve(replace(alone, python=f"3.{minor}"), self.task).versions
        return self.solver.solve(alone, self.task).versions

    def _suit_older(self, solution: Solution, cutoff: datetime, thorough: bool) -> tuple[Solution, list[str]]:
        """What only an older pin needs is of that pin's day, and so is the numpy that it was compiled against.

        What the release needs too stays, since it may be the cause that is sought.
        """
        terms = solution.terms
        lines = [Requirement(line) for line in terms.requirements]
        limited = {line.name for line in lines if line.specifier} & solution.versions.keys() - {terms.package}
        older = {name: day for name in limited if (day := self._day_if_superseded(name, solution, cutoff))}
        shared = solution.reached_from([terms.package, *(line.name for line in lines)], avoiding=older)
        fixed = {terms.package, *limited, *terms.held}
        private: dict[str, datetime] = {}
        common: dict[str, datetime] = {}
        for pin, day in sorted(older.items(), key=lambda dated: dated[1]):
            for name in solution.reached_from([pin], avoiding=[terms.package]) - fixed:
                if name not in shared:
                    private[name] = day
                elif thorough:
                    common[name] = day
            if "numpy" in solution.versions.keys() - fixed and self._is_built_on_numpy(pin, solution):
                common.setdefault("numpy", day)
        for days in (private | common, common, private):
            with contextlib.suppress(UntestableError):
                if days:
                    suited = self.solver.solve(replace(terms, days={**terms.days, **days}), self.task)
                    moved = moves(solution.versions, suited.versions)
                    pins = _named(older, solution.versions)
                    note = f"To suit {pins}, which is older than {terms.package} {terms.version}, moved {moved}."
                    return suited, [note] if moved else []
        return solution, []

    def _day_if_superseded(self, name: str, solution: Solution, cutoff: datetime) -> datetime | None:
        files, chosen = self.index.files(name, PAGE_SECONDS), Version(solution.versions[name].partition("+")[0])
        day = first_upload(files.get(chosen, ()))
        successors = [first_upload(files[v]) for v in files if v > chosen and not v.is_prerelease]
        if day and day + GRACE < cutoff and any(upload and upload <= cutoff for upload in successors):
            return day + GRACE
        return None

    def _is_built_on_numpy(self, name: str, solution: Solution) -> bool:
        # torch does not declare numpy.
        if name == "torch":
            return True
        files = self.index.files(name, PAGE_SECONDS)[Version(solution.versions[name].partition("+")[0])]
        return "numpy" in solution.needs.get(name, ()) and any("linux" in file.filename for file in files)
