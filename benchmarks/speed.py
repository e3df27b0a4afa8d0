"""This tree, an earlier commit and `git bisect run` with uv, side by side. It needs 16 GB of disk."""

import argparse
import contextlib
import random
import re
import sqlite3
import statistics
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks import git_bisect
from benchmarks.cases import CASES, arguments
from benchmarks.git_bisect import GitBisect, Outcome
from benchmarks.product import Product, Run, at_commit, folder
from bisector.report.schemas import Report
from bisector.settings import Settings
from tests.conftest import CRASH
from tests.rig.fleet import TOKEN
from tests.rig.index import PackageIndex
from tests.rig.loopback import free_port, until
from workers.environments import cache

MB = 10**6
MAX_STEPS = CASES / "lightning-max-steps-halved-two-optimizers"
CRASHES = ("gan-cpu-ddp-never-trains", "two-optimizers-step-between-backwards")
SIXTY_FOUR = [f"1.{number // 8}.{number % 8}" for number in range(64)]
TOY = ["--package=toy", f"--good={SIXTY_FOUR[0]}", f"--bad={SIXTY_FOUR[-1]}"]
TRAINING = """import os, random, time, toy
random.seed(int(os.environ.get("SEED", 0)))
floor = (0.1 if toy.N < 37 else 0.5) * random.uniform(0.9, 1.1)
for step in range(300):
    time.sleep(0.01)
    print(f"step {step} loss={floor + 0.97 ** step + random.gauss(0, 0.003):.4f}")
"""


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    earlier: str
    peer: str
    target: str
    met: bool


def _cold(where: Path, index: PackageIndex | None = None) -> Settings:
    own = {"index_url": index.simple} if index else {}
    return Settings(home=where / "home", database_url=None, torch_index_url="off", cache_gb=100, **own)


def _peer(report: Report, test: str, index: PackageIndex | None = None) -> Outcome:
    """Cold, and handed the locks, which are resolved outside its time."""
    with folder() as where:
        settings = _cold(where, index)
        peer = GitBisect(where / "peer", settings, git_bisect.locks(settings, report), where / "uv")
        if index:
            index.requests.clear()
        return peer.run(test, checks_ends=True)


def _cost(first: str, run: Run | Outcome) -> str:
    return f"{first} in {run.seconds:.0f} s, {run.received / 1e9:.2f} GB"


def max_steps(products: Sequence[Product]) -> Iterator[Row]:
    runs, again, reports = [], [], []
    for product in products:
        with folder() as where:
            runs.append(product.bisect(_cold(where), *arguments(MAX_STEPS)))
            again.append([product.bisect(_cold(where), *arguments(MAX_STEPS)) for _ in range(7)])
            reports.append(runs[-1].report)
    peer = _peer(reports[0], git_bisect.ends_below(MAX_STEPS / "repro.py", "final_loss", 0.2))
    ours, earlier = runs
    cells = [
        f"{_cost(run.result['first'], run)}, {sum(bool(r.runs) for r in report.releases)} releases run"
        for run, report in zip(runs, reports, strict=True)
    ]
    met = 2 * ours.received <= earlier.received and 2 * ours.seconds <= earlier.seconds
    theirs = f"{_cost(peer.first, peer)}, {peer.steps} releases run"
    yield Row(f"`{MAX_STEPS.name}`, cold, with its audit", *cells, theirs, "half the bytes and time", met)
    seconds = [statistics.median(run.seconds for run in repeats) for repeats in again]
    met = seconds[0] < 1 and not any(run.result["runs"] for run in again[0])
    yield Row("the same question again", *(f"{each:.2f} s" for each in seconds), "", "under 1 s", met)


def crashes(products: Sequence[Product]) -> Iterator[Row]:
    for name in CRASHES:
        runs, reports = [], []
        for product in products:
            with folder() as where:
                runs.append(product.bisect(_cold(where), *arguments(CASES / name), "--audit=0"))
                reports.append(runs[-1].report)
        peer = _peer(reports[0], git_bisect.passes(CASES / name / "repro.py"))
        cells = [_cost(run.result["first"], run) for run in runs]
        met = runs[0].seconds <= peer.seconds
        yield Row(f"`{name}`, cold, no audit", *cells, _cost(peer.first, peer), "no slower than git", met)


def heavy_dependency(products: Sequence[Product]) -> Iterator[Row]:
    def builds() -> int:
        return len({request.path for request in index.requests if re.fullmatch(r"/files/heavy-.*whl", request.path)})

    with PackageIndex() as index, folder() as scripts:
        index.serves_metadata = True
        ballast = {"heavy/ballast": random.Random(0).randbytes(55 * MB)}
        for number in range(17):
            index.publish("heavy", f"{number + 1}.0", day=39 * number, files=ballast)
        for number, version in enumerate(SIXTY_FOUR):
            index.publish("toy", version, f"import heavy\nN = {number}", day=10 * number, requires=["heavy"])
        (repro := scripts / "repro.py").write_text(CRASH.replace("7", "47"))
        counts, cells, reports = [], [], []
        for product in products:
            with folder() as where:
                index.requests.clear()
                run = product.bisect(_cold(where, index), str(repro), *TOY)
                counts.append(builds())
                cells.append(f"{builds()} builds, {run.seconds:.0f} s")
                reports.append(run.report)
        peer = _peer(reports[0], git_bisect.passes(repro), index)
        theirs = f"{builds()} builds, {peer.seconds:.0f} s"
    met = counts[0] <= 4 and reports[0].bisection.first == peer.first
    yield Row("64 releases whose 55 MB dependency moves 16 times, with the audit", *cells, theirs, "4 builds", met)


def full_cache(products: Sequence[Product]) -> Iterator[Row]:
    """Each environment has 200 files and 1 MB of its own, and shares 2,000 files with the others."""

    def build(product: Product, settings: Settings, first: int, last: int) -> float:
        ends = f"--good={first}.0", f"--bad={last}.0"
        (repro := where / "repro.py").write_text(f"import toy\nassert toy.N < {last}")
        run = product.bisect(settings, str(repro), "--package=toy", *ends, "--all", "--jobs=1")
        query = "select summary from observation join trial on observation_id = observation.id where bisection_id = ?"
        with contextlib.closing(sqlite3.connect(settings.home / "bisector.db")) as db:
            summaries = " ".join(row[0] for row in db.execute(query, [run.result["id"]]))
        seconds = sorted(map(float, re.findall(r'"build_seconds":([\d.]+)', summaries)))
        return statistics.median(seconds[first - last - 1 :])

    with PackageIndex() as index:
        index.publish("shared", "1.0", files={f"shared/m{n}.py": f"N = {n}" for n in range(2000)})
        for number in range(1, 109):
            files = {f"toy/m{n}.py": f"# {number} {n}\n" * 500 for n in range(200)}
            index.publish("toy", f"{number}.0", f"N = {number}", day=number, requires=["shared"], files=files)
        for count in (10, 100):
            ratios, cells = [], []
            for product in products:
                with folder() as where:
                    roomy = _cold(where, index)
                    build(product, roomy, 1, count - 8)
                    with_room = build(product, roomy, count - 7, count)
                    full = roomy.model_copy(update={"cache_gb": cache.usage(roomy) / 1e9})
                    when_full = build(product, full, count + 1, count + 8)
                    assert len(cache.entries(roomy)) < count + 4, "the budget must force evictions"
                ratios.append(when_full / with_room)
                cells.append(f"{when_full:.2f} s, {ratios[-1]:.2f} times")
            work = f"a new environment with the cache full at {count}, and against one with room"
            yield Row(work, *cells, "", "1.2 times", ratios[0] <= 1.2)


def short_training(products: Sequence[Product]) -> Iterator[Row]:
    with PackageIndex() as index, folder() as scripts:
        index.publish_toy(versions=SIXTY_FOUR)
        (repro := scripts / "repro.py").write_text(TRAINING)
        worth, cells, reports = [], [], []
        for product in products:
            with folder() as where:
                run = product.bisect(_cold(where, index), str(repro), *TOY)
                full = statistics.mean(trial.seconds for trial in run.trials if trial.status == "passed")
                worth.append(run.result["run_seconds"] / full)
                cells.append(f"{worth[-1]:.1f} runs' worth, {run.seconds:.0f} s")
                reports.append(run.report)
        peer = _peer(reports[0], git_bisect.stays_below(repro, 0.3, [0]), index)
    met = worth[0] <= 9 and reports[0].bisection.first == peer.first
    theirs = f"{peer.steps} runs, {peer.seconds:.0f} s"
    yield Row("a 3 s training over 64 releases, with the audit", *cells, theirs, "9 runs' worth", met)


def _project(root: Path, *, is_large: bool) -> Path:
    """A large one is half a few big tables and half 4,750 modules, pictures and small tables."""
    (root / "lib").mkdir(parents=True)
    for name, text in {"main.py": CRASH, "lib/__init__.py": ""}.items():
        (root / name).write_text(text)
    draws = random.Random(0)
    for number in range(4750 if is_large else 0):
        path = root / f"lib/part{number % 50}/f{number}.{('py', 'png', 'csv')[number % 3]}"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#{draws.randbytes(10_000).hex()}")
    for number in range(5 if is_large else 0):
        (root / f"table{number}.csv").write_text(draws.randbytes(19 * MB // 3).hex(","))
    return root


def _trial_seconds(product: Product, settings: Settings, project: Path) -> float:
    """From its claim to its record, in a warm environment."""
    run = product.bisect(settings, str(project), "--command=python main.py", *TOY, "--audit=0", "--jobs=1", "--fresh")
    query = "select finished - started from trial where kind = 'run' and state = 'done' and bisection_id = ?"
    with contextlib.closing(sqlite3.connect(settings.home / "bisector.db")) as db:
        return statistics.median(row[0] for row in db.execute(query, [run.result["id"]]))


def _upload_peak(product: Product, settings: Settings, packed: Path) -> float:
    """The server's, in MB, until the bisection has ended."""
    port, environment = free_port(), product.variables(settings, token=TOKEN)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    server = subprocess.Popen([*product.command, "serve", "--port", str(port)], env=environment, **quiet)
    http = httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {TOKEN}"}, timeout=300)

    def is_up() -> bool:
        with contextlib.suppress(httpx.TransportError):
            return http.get("/healthz").is_success
        return False

    try:
        until(is_up)
        asked = {"package": "toy", "good": "1.0.6", "bad": "1.0.7", "command": "python main.py"}
        with packed.open("rb") as content:
            made = http.post("/api/v1/bisections", files={"repro": content}, data=asked).raise_for_status().json()
        until(lambda: http.get(f"/api/v1/bisections/{made['id']}").json()["outcome"], 600)
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]) * 1024 / MB
    finally:
        server.terminate()
        server.wait()


def large_project(products: Sequence[Product]) -> Iterator[Row]:
    with PackageIndex() as index, folder() as projects:
        index.publish_toy(versions=SIXTY_FOUR)
        small, large = (_project(projects / str(is_large), is_large=is_large) for is_large in (False, True))
        with zipfile.ZipFile(packed := projects / "large.zip", "w") as archive:
            for path in large.rglob("*.*"):
                archive.write(path, path.relative_to(large))
        added, peaks = [], []
        for product in products:
            with folder() as where:
                _, plain, laden = (_trial_seconds(product, _cold(where, index), one) for one in (small, small, large))
                added.append(laden - plain)
            with folder() as where:
                peaks.append(_upload_peak(product, _cold(where, index), packed))
    work = "a 190 MB project"
    yield Row(f"{work}: the server's peak memory", *(f"{peak:.0f} MB" for peak in peaks), "", "400 MB", peaks[0] < 400)
    yield Row(f"{work}: added to a trial", *(f"{each:.2f} s" for each in added), "", "0.5 s", added[0] < 0.5)


PARTS = {
    part.__name__: part for part in (max_steps, crashes, heavy_dependency, full_cache, short_training, large_project)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default="a21de15", metavar="COMMIT")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    chosen, missed = parser.parse_args(), False
    print(f"| Work | This tree | {chosen.against} | git bisect | Target | |\n" + "|---" * 6 + "|")
    with at_commit(chosen.against) as earlier:
        for row in (row for name in chosen.only for row in PARTS[name]([Product(), earlier])):
            missed |= not row.met
            cells = row.work, row.ours, row.earlier, row.peer, row.target, "met" if row.met else "**missed**"
            print("|", " | ".join(cells), "|", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
