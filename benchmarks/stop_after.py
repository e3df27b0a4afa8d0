"""A real training of over ten minutes, answered with --stop-after in less than the time of one full run."""

from collections.abc import Iterator

from benchmarks import product
from benchmarks.long_training import LONG
from benchmarks.targets import Row
from bisector.settings import Settings
from cli.local import Local

_QUESTION = [str(LONG), "--good=1.0.0", "--bad=1.3.1", "--env=EPOCHS=1400"]
_FIRST_BAD = "1.1.8"


def rows() -> Iterator[Row]:
    ours = product.Product()
    with product.folder() as folder:
        settings = Settings(database_url=f"sqlite:///{folder}/db", torch_index_url="off")
        # The first time builds the environments.
        for _ in range(2):
            found = ours.bisect(settings, *_QUESTION, "--stop-after=10s", "--fresh")
        # A budget of two runs gives one full run of each end.
        ours.run(settings, *_QUESTION, "--max-runs=2", "--jobs=2")
        local = Local(settings)
        full = min(trial.seconds or 0 for trial in local.trials(local.page(1).items[0].id))
    result = found.result
    yield Row(
        f"Lightning training of {full:.0f} s, with --stop-after 10s, warm",
        f"{result['first']} in {found.seconds:.0f} s, from {result['runs']} runs of {result['first_steps']:,} steps",
        f"{_FIRST_BAD}, in less than one full run of at least 600 s",
        result["first"] == _FIRST_BAD and found.seconds < full and full >= 600,
    )
