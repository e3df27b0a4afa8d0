"""The peer: `git bisect run` over one commit a release, each holding that release's dated lock."""

import os
import shlex
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from benchmarks.product import received
from bisector.index.client import Index
from bisector.report.schemas import Report
from bisector.settings import Settings
from bisector.trial import Recipe
from workers.environments import interpreters
from workers.environments.resolution import Request, Resolver
from workers.execution.task import Task

# An environment is kept once it is built, as Bisector keeps its own. Exit 125 skips a release that does not install.
_STEP = """
environment={folder}/env-$(cat release)
if [ ! -e "$environment/ready" ]; then
    {uv} venv -q --clear --python "$(cat python)" "$environment" || exit 125
    {uv} pip install -q --python "$environment" --default-index {index} --no-deps -r pins || exit 125
    touch "$environment/ready"
fi
export PATH="$environment/bin:$PATH"
cd "$(mktemp -d -p {folder})"
{test}
"""


@dataclass(frozen=True)
class Outcome:
    first: str
    steps: int
    seconds: float
    received: int


class GitBisect:
    def __init__(self, folder: Path, settings: Settings, recipes: Mapping[str, Recipe], cache: Path) -> None:
        """`recipes` are by release, oldest first; `cache` is uv's."""
        self._folder, self._settings, self._cache, self._releases = folder, settings, cache, list(recipes)
        (folder / "git").mkdir(parents=True)
        self._git("init", "-q")
        for release, recipe in recipes.items():
            python = interpreters.obtain(settings, recipe.python, Task()).executable
            for name, text in {"release": release, "python": str(python), "pins": "\n".join(recipe.pins)}.items():
                (folder / "git" / name).write_text(text)
            self._git("add", ".")
            self._git("-c", "user.name=peer", "-c", "user.email=peer@example.com", "commit", "-qm", release)
            self._git("tag", release)

    def _git(self, *arguments: str) -> str:
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("UV_", "PYTHON"))}
        variables["UV_CACHE_DIR"] = str(self._cache)
        options = {"cwd": self._folder / "git", "env": variables, "text": True, "capture_output": True}
        done = subprocess.run(["git", *arguments], **options)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return done.stdout

    def _script(self, test: str) -> str:
        quoted = {"folder": self._folder, "uv": find_uv_bin(), "index": Index(self._settings).url}
        script = self._folder / "step"
        script.write_text(_STEP.format(test=test, **{name: shlex.quote(str(v)) for name, v in quoted.items()}))
        return str(script)

    def warm(self, test: str) -> None:
        for release in self._releases:
            self._git("checkout", "-q", release)
            self._git("-c", f"alias.step=!sh {shlex.quote(self._script(test))}", "step")

    def run(self, test: str, *, checks_ends: bool = False) -> Outcome:
        """`test` is a shell command that exits 0 on the old side, 1 on the new and 125 on neither."""
        script, before, started = self._script(test), received(), time.monotonic()
        ends = {self._releases[0]: 0, self._releases[-1]: 1} if checks_ends else {}
        for release, code in ends.items():
            self._git("checkout", "-q", release)
            self._git("-c", f"alias.step=!sh {shlex.quote(script)}; test $? = {code}", "step")
        self._git("bisect", "start", self._releases[-1], self._releases[0])
        output = self._git("bisect", "run", "sh", script)
        seconds, first = time.monotonic() - started, self._git("show", "refs/bisect/bad:release")
        self._git("bisect", "reset")
        steps = len(ends) + sum(line.startswith("running ") for line in output.splitlines())
        return Outcome(first, steps, seconds, received() - before)


def locks(settings: Settings, report: Report) -> dict[str, Recipe]:
    """Of every release of a bisection's range, with the repairs that it found them to need."""
    index, package, python = Index(settings), report.bisection.package, report.sides[0].trial.python or ""
    resolver, repairs = Resolver(settings, index), {release.version: release.repairs for release in report.releases}
    wanted = {version: (*report.options["with"], *added) for version, added in repairs.items()}
    return {
        r.version: resolver.resolve(Request(package, r.version, wanted[r.version], python, r.cutoff), Task())
        for r in index.releases(package)
        if r.version in wanted
    }


def passes(repro: Path) -> str:
    return f"python {shlex.quote(str(repro))} || exit 1"


def stays_below(repro: Path, threshold: float, seeds: Sequence[int]) -> str:
    """By the mean of the last quarter of the `loss=` lines, over the seeds."""
    tail = "awk -F loss= 'NF > 1 {v[n++] = $2} END {for (i = int(.75 * n); i < n; i++) print v[i]}'"
    runs = "; ".join(f"SEED={seed} python {shlex.quote(str(repro))} | {tail}" for seed in seeds)
    return f"({runs}) | awk '{{sum += $1}} END {{exit sum / NR > {threshold}}}'"


def ends_below(repro: Path, metric: str, threshold: float) -> str:
    """A run that does not print the metric is skipped."""
    judge = f'NF > 1 {{v = $2}} END {{exit v == "" ? 125 : v > {threshold}}}'
    return f"python {shlex.quote(str(repro))} | awk -F {metric}= '{judge}'"
