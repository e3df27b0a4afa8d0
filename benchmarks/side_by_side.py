"""What the parts of `benchmarks.speed` share: a row of its table, an empty home, and generated releases."""

from dataclasses import dataclass
from pathlib import Path

from bisector.settings import Settings
from tests.rig.index import PackageIndex

MB = 10**6
SIXTY_FOUR = [f"1.{number // 8}.{number % 8}" for number in range(64)]
TOY = ["--package=toy", f"--good={SIXTY_FOUR[0]}", f"--bad={SIXTY_FOUR[-1]}"]


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    earlier: str
    peer: str
    target: str
    met: bool


def cold(where: Path, index: PackageIndex | None = None) -> Settings:
    own = {"index_url": index.simple} if index else {}
    return Settings(home=where / "home", database_url=None, torch_index_url="off", cache_gb=100, **own)
