"""Whole bisections, by this tree, an earlier commit and `git bisect run` with uv."""

import random
import re
import statistics
from collections.abc import Iterator, Sequence

from benchmarks import git_bisect
from benchmarks.cases import CASES, arguments
from benchmarks.git_bisect import GitBisect, Outcome
from benchmarks.product import Product, Run, folder
from benchmarks.side_by_side import MB, SIXTY_FOUR, TOY, Row, cold
from bisector.report.schemas import Report
from tests.conftest import CRASH
from tests.rig.index import PackageIndex

MAX_STEPS = CASES / "lightning-max-steps-halved-two-optimizers"
CRASHES = ("gan-cpu-ddp-never-trains", "two-optimizers-step-between-backwards")
TRAINING = """import os, random, time, toy
random.seed(int(os.environ.get("SEED", 0)))
floor = (0.1 if toy.N < 37 else 0.5) * random.uniform(0.9, 1.1)
for step in range(300):
    time.sleep(0.01)
    print(f"step {step} loss={floor + 0.97 ** step + random.gauss(0, 0.003):.4f}")
"""


def _peer(report: Report, test: str, index: PackageIndex | None = None) -> Outcome:
    """Cold, and handed the locks, which are resolved outside its time."""
    with folder() as where:
        settings = cold(where, index)
        peer = GitBisect(where / "peer", settings, git_bisect.locks(settings, report), where / "uv")
        if index:
            index.requests.clear()
        return peer.run(test, checks_ends=True)


def _cost(first: str, run: Run | Outcome) -> str:
    return f"{first} in {run.seconds:.0f} s, {run.received / 1e9:.2f} GB"


def _beside(run: Run, peer: Outcome) -> str:
    return f"{_cost(run.result['first'], run)}, {run.seconds / peer.seconds:.2f} times"


def max_steps(products: Sequence[Product]) -> Iterator[Row]:
    with folder() as where:
        homes = [(product, cold(where / str(number))) for number, product in enumerate(products)]
        # The repeats take turns, since a machine's speed drifts by more than they differ.
        runs, *turns = ([one.bisect(home, *arguments(MAX_STEPS)) for one, home in homes] for _ in range(8))
        again, reports = list(zip(*turns, strict=True)), [run.report for run in runs]
    peer = _peer(reports[0], git_bisect.ends_below(MAX_STEPS / "repro.py", "final_loss", 0.2))
    is_right = runs[0].result["first"] == peer.first
    cells = [f"{run.seconds_to_a_name:.0f} s, {run.seconds_to_a_name / peer.seconds:.2f} times" for run in runs]
    theirs = f"{_cost(peer.first, peer)}, {peer.steps} releases run"
    met = is_right and runs[0].seconds_to_a_name <= 0.8 * peer.seconds
    yield Row(f"`{MAX_STEPS.name}`, cold: until it is named and confirmed", *cells, theirs, "0.8 times", met)
    cells = [
        f"{_beside(run, peer)}, {sum(bool(r.runs) for r in report.releases)} releases run"
        for run, report in zip(runs, reports, strict=True)
    ]
    yield Row("the same, with the audit", *cells, "", "1.2 times", is_right and runs[0].seconds <= 1.2 * peer.seconds)
    seconds = [statistics.median(run.seconds for run in repeats) for repeats in again]
    met = 2 * seconds[0] <= seconds[1] and not any(run.result["runs"] for run in again[0])
    yield Row("the same question again", *(f"{each:.2f} s" for each in seconds), "", "half the commit's", met)


def crashes(products: Sequence[Product]) -> Iterator[Row]:
    for name in CRASHES:
        runs, reports = [], []
        for product in products:
            with folder() as where:
                runs.append(product.bisect(cold(where), *arguments(CASES / name), "--audit=0"))
                reports.append(runs[-1].report)
        peer = _peer(reports[0], git_bisect.passes(CASES / name / "repro.py"))
        cells = [_beside(run, peer) for run in runs]
        met = runs[0].seconds <= peer.seconds and runs[0].result["first"] == peer.first
        yield Row(f"`{name}`, cold, no audit", *cells, _cost(peer.first, peer), "1.0 times", met)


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
        counts, seconds, cells, reports = [], [], [], []
        for product in products:
            with folder() as where:
                index.requests.clear()
                run = product.bisect(cold(where, index), str(repro), *TOY)
                counts.append(builds())
                seconds.append(run.seconds)
                cells.append(f"{run.seconds:.1f} s, {builds()} builds")
                reports.append(run.report)
        peer = _peer(reports[0], git_bisect.passes(repro), index)
        theirs = f"{peer.seconds:.1f} s, {builds()} builds"
    met = 3 * seconds[0] <= seconds[1] and counts[0] <= 4 and reports[0].bisection.first == peer.first
    work = "64 releases whose 55 MB dependency moves 16 times, with the audit"
    yield Row(work, *cells, theirs, "a third of the commit's, 4 builds", met)


def short_training(products: Sequence[Product]) -> Iterator[Row]:
    with PackageIndex() as index, folder() as scripts:
        index.publish_toy(versions=SIXTY_FOUR)
        (repro := scripts / "repro.py").write_text(TRAINING)
        runs, worth, reports = [], [], []
        for product in products:
            with folder() as where:
                runs.append(run := product.bisect(cold(where, index), str(repro), *TOY))
                full = statistics.mean(trial.seconds for trial in run.trials if trial.status == "passed")
                worth.append(run.result["run_seconds"] / full)
                reports.append(run.report)
        peer = _peer(reports[0], git_bisect.stays_below(repro, 0.3, [0]), index)
    cells = [
        f"{run.seconds:.1f} s, {run.seconds / peer.seconds:.2f} times, {each:.1f} runs' worth"
        for run, each in zip(runs, worth, strict=True)
    ]
    met = runs[0].seconds <= peer.seconds and worth[0] <= 9 and reports[0].bisection.first == peer.first
    theirs = f"{peer.seconds:.1f} s, {peer.steps} runs"
    yield Row("a 3 s training over 64 releases, with the audit", *cells, theirs, "1.0 times, 9 runs' worth", met)
