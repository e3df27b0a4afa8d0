"""What Bisector itself costs on one machine."""

import json
import math
import re
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cases import bisect
from benchmarks.targets import Row
from bisector.settings import Settings
from bisector.trial import Observation, Trial
from cli.local import Local
from tests.conftest import CRASH
from tests.rig.fleet import COMMAND, variables
from tests.rig.index import PackageIndex
from tests.rig.simulation import BUG, position, simulate

FLOODS = {
    "1 GB": "import sys, toy\nfor _ in range(10**4): sys.stdout.write(('word ' * 19 + 'line\\n') * 1000)",
    "a million points": "import toy\nfor n in range(10**6): print(f'loss={1 / (n + 1)}')",
}
# Steps with and without the probe's hooks take turns in one process, so that both meet the same machine.
CAPTURE = """
import statistics, time, pytorch_lightning, torch
torch.set_num_threads(1)
hooked, size, times = torch.Tensor.backward, 64, ([], [])
def step(backward):
    started = time.perf_counter()
    backward((x @ weight).tanh().sum())
    return time.perf_counter() - started
while size == 64 or statistics.median(step(hooked.__wrapped__) for _ in range(50)) < 0.001:
    size += 8
    x, weight = torch.randn(size, size), torch.randn(size, size, requires_grad=True)
for turn in range(10000):
    times[turn % 2].append(step([hooked.__wrapped__, hooked][turn % 2]))
plain, captured = map(statistics.median, times)
print("plain=%.9f captured=%.9f" % (plain, captured))
"""


def _seconds(command: list[str], repeats: int) -> float:
    def once() -> float:
        started = time.monotonic()
        subprocess.run(command, capture_output=True)
        return time.monotonic() - started

    return statistics.median(once() for _ in range(repeats))


def _crash_trials() -> Row:
    def trials(count: int, first: int) -> int:
        def run(trial: Trial) -> Observation:
            bad = position(trial.release) >= first
            return Observation(trial, "failed" if bad else "passed", BUG if bad else None, seconds=1)

        return len(simulate(count, run).observations)

    extra = max(trials(n, first) - math.ceil(math.log2(n)) for n in (2, 3, 8, 17, 32, 128) for first in range(1, n))
    return Row(
        "a deterministic crash, every boundary of six ranges of 2 to 128 releases",
        f"ceil(log2 n) + {extra}",
        "+ 6",
        extra <= 6,
    )


def _on_toy_releases(folder: Path, index: PackageIndex) -> Iterator[Row]:
    def run(repro: str, *words: str) -> tuple[int, float, float]:
        """(trials, seconds, peak MB)"""
        (folder / "repro.py").write_text(repro)
        command = [
            *COMMAND,
            "run",
            "repro.py",
            "--package=toy",
            "--good=1.0.0",
            "--bad=1.3.2",
            "--no-explain",
            "--json",
        ]
        options = {"cwd": folder, "env": variables(home=folder, index_url=index.simple), "stderr": subprocess.DEVNULL}
        started = time.monotonic()
        process = subprocess.Popen([*command, "--fresh", *words], stdout=subprocess.PIPE, **options)
        # Not ru_maxrss, which starts at the size of this process.
        status, peak = Path(f"/proc/{process.pid}/status"), 0
        while not select.select([process.stdout], [], [], 0.05)[0]:
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status.read_text()))])
        return json.loads(process.communicate()[0])["runs"], time.monotonic() - started, peak / 1000

    run(CRASH, "--all")
    runs, seconds, _ = run(CRASH, "--all")
    python = next(folder.glob("environments/*/bin/python"))
    added = 1000 * (seconds / runs - _seconds([str(python), str(folder / "repro.py")], 20))
    yield Row("a warm trial, with its share of start-up", f"adds {added:.0f} ms", "150 ms", added < 150)
    for name, repro in FLOODS.items():
        _, _, peak = run(repro, "--max-runs=2")
        yield Row(f"peak memory with a script that prints {name}", f"{peak:.0f} MB", "300 MB", peak < 300)


def _capture(folder: Path) -> Row:
    (folder / "steps.py").write_text(CAPTURE)
    result, _ = bisect(str(folder / "steps.py"), "--good=1.0.6", "--bad=1.0.7", "--max-runs=2", "--fresh")
    metrics = [trial.metrics for trial in Local(Settings()).trials(result["id"])]
    plain, captured = (statistics.mean(each[name] for each in metrics) for name in ("plain", "captured"))
    cost = captured / plain - 1
    return Row(f"capturing the loss of a {1000 * plain:.1f} ms step", f"{cost:.1%}", "3%", cost < 0.03)


def rows() -> Iterator[Row]:
    seconds = _seconds([str(Path(sys.executable).with_name("bisector")), "--help"], 20)
    yield Row("`bisector --help`", f"{seconds:.2f} s", "0.3 s", seconds < 0.3)
    yield _crash_trials()
    with tempfile.TemporaryDirectory() as name, PackageIndex() as index:
        index.publish_toy()
        yield from _on_toy_releases(Path(name), index)
        yield _capture(Path(name))
