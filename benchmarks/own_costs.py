"""What Bisector itself costs, in this tree and at an earlier commit."""

import contextlib
import json
import random
import re
import sqlite3
import statistics
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import httpx

from benchmarks.cases import CASES
from benchmarks.overheads import FLOODS
from benchmarks.product import Product, Run, folder
from benchmarks.side_by_side import MB, SIXTY_FOUR, TOY, Row, cold
from bisector.settings import Settings
from tests.conftest import CRASH
from tests.rig.fleet import TOKEN
from tests.rig.index import PackageIndex
from tests.rig.loopback import free_port, until
from workers.environments import cache

DEMO = [str(CASES / "gan-manual-optimization-stale-gradients/repro.py"), "--good=1.0.4", "--bad=1.2.10"]


def floods(products: Sequence[Product]) -> Iterator[Row]:
    with PackageIndex() as index:
        index.publish_toy(versions=SIXTY_FOUR)
        for name, script in FLOODS.items():
            seconds = []
            for product in products:
                with folder() as where:
                    (repro := where / "repro.py").write_text(script)
                    done = product.run(cold(where, index), str(repro), *TOY, "--max-runs=2", "--jobs=1")
                    seconds.append((result := json.loads(done.stdout))["run_seconds"] / result["runs"])
            cells = [f"{each:.1f} s a trial" for each in seconds]
            yield Row(
                f"a script that prints {name}", *cells, "", "a fifth of the commit's", 5 * seconds[0] <= seconds[1]
            )


def planning(products: Sequence[Product]) -> Iterator[Row]:
    """By each tree's own `benchmarks.planning`, since that calls its internals."""
    ratios, cells = [], []
    for product in products:
        command = [sys.executable, "-m", "benchmarks.performance", "--only", "planning"]
        table = subprocess.run(command, cwd=product.tree, capture_output=True, text=True).stdout
        few, many = map(float, re.findall(r"whole step (\d+) ms", table))
        ratios.append(many / few)
        cells.append(f"{many:.0f} ms and {few:.0f} ms, {many / few:.1f} times")
    yield Row("planning a step after 1,000 trials, and after 100", *cells, "", "2 times", ratios[0] <= 2)


def _seconds_in_the_repro(run: Run) -> float:
    """The time in which at least one trial was running it."""
    query = "select finished, summary from trial join observation on observation_id = observation.id order by finished"
    with contextlib.closing(sqlite3.connect(run.settings.home / "bisector.db")) as db:
        spans = sorted((end - json.loads(summary).get("seconds", 0), end) for end, summary in db.execute(query))
    total = counted_until = 0.0
    for start, end in spans:
        total += max(0.0, end - max(start, counted_until))
        counted_until = max(counted_until, end)
    return total


def demo(products: Sequence[Product]) -> Iterator[Row]:
    shares, cells = [], []
    for product in products:
        with folder() as where:
            run = product.bisect(cold(where), *DEMO, explain=True)
            inside = _seconds_in_the_repro(run)
        shares.append((run.seconds - inside) / inside)
        cells.append(f"{run.result['first']} in {run.seconds:.0f} s: {inside:.0f} s and {run.seconds - inside:.0f} s")
    yield Row("`make demo`, cold: in the repro, and in all else", *cells, "", "half the repro's", shares[0] <= 0.5)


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
                    roomy = cold(where, index)
                    build(product, roomy, 1, count - 8)
                    with_room = build(product, roomy, count - 7, count)
                    full = roomy.model_copy(update={"cache_gb": cache.usage(roomy) / 1e9})
                    when_full = build(product, full, count + 1, count + 8)
                    assert len(cache.entries(roomy)) < count + 4, "the budget must force evictions"
                ratios.append(when_full / with_room)
                cells.append(f"{when_full:.2f} s, {ratios[-1]:.2f} times")
            work = f"a new environment with the cache full at {count}, and against one with room"
            yield Row(work, *cells, "", "1.2 times", ratios[0] <= 1.2)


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
                _, plain, laden = (_trial_seconds(product, cold(where, index), one) for one in (small, small, large))
                added.append(laden - plain)
            with folder() as where:
                peaks.append(_upload_peak(product, cold(where, index), packed))
    work = "a 190 MB project"
    yield Row(f"{work}: the server's peak memory", *(f"{peak:.0f} MB" for peak in peaks), "", "400 MB", peaks[0] < 400)
    yield Row(f"{work}: added to a trial", *(f"{each:.2f} s" for each in added), "", "0.5 s", added[0] < 0.5)
