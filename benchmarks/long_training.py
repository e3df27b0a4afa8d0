"""A long training on real releases, against `git bisect run` with five seeds a step."""

import statistics
from collections.abc import Iterator

from benchmarks import git_bisect, product
from benchmarks.cases import CASES
from benchmarks.git_bisect import GitBisect
from benchmarks.targets import Row
from bisector.settings import Settings

LONG = CASES.parent / "long_training.py"


def rows() -> Iterator[Row]:
    question = ["--good=1.0.0", "--bad=1.3.1"]
    bisect = product.Product().bisect
    with product.folder() as folder:
        settings = Settings(database_url=f"sqlite:///{folder}/db", torch_index_url="off")
        # A script that only imports builds every environment of the range, for both sides.
        warming = folder / "warm.py"
        warming.write_text("import pytorch_lightning, torch\nassert pytorch_lightning.__version__ < '1.1'")
        recipes = git_bisect.locks(settings, bisect(settings, str(warming), *question, "--all").report)
        peer = GitBisect(folder / "peer", settings, recipes, settings.folder("uv"))
        peer.warm("python -c 'import pytorch_lightning'")

        ours = bisect(settings, str(LONG), *question, "--audit=0")
        audited = bisect(settings, str(LONG), *question).report.bisection
        levels = [statistics.mean(ours.report.releases[end].values) for end in (0, -1)]
        theirs = peer.run(git_bisect.stays_below(LONG, statistics.mean(levels), range(5)))
        found, full = ours.report.bisection, [trial.seconds or 0 for trial in ours.trials if trial.status == "passed"]

    one, gain = statistics.mean(full), theirs.seconds / ours.seconds
    yield Row(
        f"Lightning training of {one:.0f} s, {len(recipes)} releases, warm",
        f"{found.first} in {ours.seconds:.0f} s, {found.run_seconds / one:.1f} full runs' worth ({len(full)} full, "
        f"{found.runs - len(full)} short); git bisect {theirs.first} in {theirs.seconds:.0f} s, "
        f"{5 * theirs.steps} runs; {gain:.1f} times less wall time",
        "3 times, 12 runs' worth",
        one >= 60 and found.first == theirs.first and gain >= 3 and found.run_seconds <= 12 * one,
    )
    yield Row("its audit", f"{audited.runs} more trials, {audited.run_seconds / one:.1f} full runs' worth")
