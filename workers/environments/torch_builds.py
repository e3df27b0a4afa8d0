"""Builds of torch from PyTorch's own index: small ones for the CPU, and one per CUDA version."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from bisector.releases import series_of
from bisector.settings import Settings
from workers.execution.devices import Card
from workers.execution.task import UntestableError

CPU = "cpu"
NIGHTLY = "nightly/cpu"
FAMILY = ("torch", "torchvision", "torchaudio")
# What `--torch-backend` takes from PyTorch's index, where upload times are missing or wrong.
SERVED: tuple[str, ...] = (
    *FAMILY,
    "torchtext",
    "torchdata",
    "torchao",
    "torchcodec",
    "torchtune",
    "torchrec",
    "torchserve",
)
SERVED += ("torcharrow", "torchcsprng", "torchdistx", "torch-model-archiver", "torch-tb-profiler", "torch-tensorrt")
SERVED += ("triton", "pytorch-triton", "xformers", "fbgemm-gpu")
# Beginnings of the names of packages whose versions follow the build.
CUDA_PARTS = ("nvidia-", "cuda-")
# torch brings those that its build needs, and a CPU build needs none.
COME_WITH_TORCH = (*CUDA_PARTS, "triton")
# CUDA version: the oldest and newest compute capability that PyTorch's builds for it have kernels for.
_CUDA = {
    (13, 2): (7.5, 12.9),
    (13, 0): (7.5, 12.9),
    (12, 9): (7.0, 12.9),
    (12, 8): (7.0, 12.9),
    (12, 6): (5.0, 9.9),
    (12, 4): (5.0, 9.9),
    (12, 1): (5.0, 9.9),
    (11, 8): (3.7, 9.9),
    (11, 7): (3.7, 8.9),
    (11, 6): (3.7, 8.9),
    (11, 3): (3.7, 8.9),
    (11, 1): (3.7, 8.9),
    (11, 0): (3.7, 8.9),
    (10, 2): (3.7, 7.5),
    (10, 1): (3.7, 7.5),
}
_BUILDS = {f"cu{major}{minor}": (major, minor) for major, minor in _CUDA}
# From CUDA 12.8 on, only these releases of torch have kernels for cards older than Turing.
_WITH_VOLTA = ((2, 8), (2, 9), (2, 10))
_TURING = 7.5
# The oldest driver for each major version; within one, CUDA's minor versions are compatible.
_DRIVER = {13: 580, 12: 525, 11: 450, 10: 440}


@dataclass(frozen=True)
class Hardware:
    """What decides which builds a node's cards can run. They are all of one model."""

    capability: float | None
    driver: int


def hardware_of(cards: Sequence[Card]) -> Hardware | None:
    return Hardware(cards[0].capability, cards[0].driver) if cards else None


def offered(settings: Settings) -> bool:
    """A private package index is not mixed with PyTorch's unless the operator says so."""
    return settings.torch_index_url != "off" and bool(settings.torch_index_url or not settings.index_url)


def for_cards(cards: Sequence[Card]) -> list[str]:
    """The builds of which these cards and their driver can run some release, newest first."""
    hardware = hardware_of(cards)
    return [build for build, cuda in _BUILDS.items() if hardware is None or _obstacle(hardware, cuda) is None]


def runs_on(hardware: Hardware, build: str, torch: str) -> bool:
    return _obstacle(hardware, _BUILDS[build], torch) is None


def check_default_build(hardware: Hardware, versions: Mapping[str, str]) -> None:
    """Refuse the package index's build before it is downloaded, if its CUDA runtime shows that it cannot run."""
    for name, version in versions.items():
        if name.startswith("nvidia-cuda-runtime"):
            cuda = Version(version).major, Version(version).minor
            if obstacle := _obstacle(hardware, cuda, versions["torch"]):
                raise UntestableError(
                    f"the only build of torch {versions['torch']} on offer is for CUDA {cuda[0]}.{cuda[1]}, {obstacle}"
                )


def _obstacle(hardware: Hardware, cuda: tuple[int, int], torch: str | None = None) -> str | None:
    if hardware.driver < (needed := _DRIVER.get(cuda[0], 0)):
        return f"which needs driver {needed} or later; this machine has {hardware.driver}"
    if cuda not in _CUDA or hardware.capability is None:
        return None
    oldest, newest = _CUDA[cuda]
    if torch and cuda >= (12, 8) and series_of(torch) not in _WITH_VOLTA:
        oldest = _TURING
    if not oldest <= hardware.capability <= newest:
        return f"which has no kernels for compute capability {hardware.capability}"
    return None


def project_page(settings: Settings, build: str, name: str) -> str:
    return f"{settings.torch_index_url}".rstrip("/") + f"/{build}/{name}/"


def uv_options(settings: Settings, build: str, names: Iterable[str]) -> list[str]:
    if not build:
        return []
    if settings.torch_index_url in (None, "off"):
        return ["--torch-backend", build]
    # Only these pages: the index also mirrors other packages, with no upload times.
    return [f"--find-links={project_page(settings, build, name)}" for name in names if name in FAMILY]
