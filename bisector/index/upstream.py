"""Where well-known packages are developed, and how their releases are tagged."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Upstream:
    """`repositories` starts with today's name; the others are former names."""

    packages: tuple[str, ...]
    repositories: tuple[str, ...]
    tag_prefix: str


_KNOWN = (
    Upstream(("torch",), ("pytorch/pytorch",), "v"),
    Upstream(("torchvision",), ("pytorch/vision",), "v"),
    Upstream(("torchaudio",), ("pytorch/audio",), "v"),
    Upstream(
        ("pytorch-lightning", "lightning"),
        (
            "Lightning-AI/pytorch-lightning",
            "Lightning-AI/lightning",
            "PyTorchLightning/pytorch-lightning",
            "williamFalcon/pytorch-lightning",
        ),
        "",
    ),
    Upstream(("torchmetrics",), ("Lightning-AI/torchmetrics", "Lightning-AI/metrics", "PyTorchLightning/metrics"), "v"),
    Upstream(("numpy",), ("numpy/numpy",), "v"),
    Upstream(("pandas",), ("pandas-dev/pandas",), "v"),
    Upstream(("scikit-learn",), ("scikit-learn/scikit-learn",), ""),
    Upstream(("transformers",), ("huggingface/transformers",), "v"),
)


def compare_url(package: str, old: str, new: str) -> str:
    """Empty where the tags are not known; post-releases and nightlies seldom have one."""
    known = next((upstream for upstream in _KNOWN if package in upstream.packages), None)
    if known is None or "dev" in old + new:
        return ""
    tags = (known.tag_prefix + version.partition(".post")[0] for version in (old, new))
    return f"https://github.com/{known.repositories[0]}/compare/{'...'.join(tags)}"


def needs_submodules(package: str) -> bool:
    """Whether its build does. A commit is built without them."""
    return package in ("torch", "numpy")


def repositories_of(package: str) -> tuple[str, ...]:
    """Its present name first."""
    return next((upstream.repositories for upstream in _KNOWN if package in upstream.packages), ())


def repository_of(package: str) -> str | None:
    return next(iter(repositories_of(package)), None)


def packages_of(repository: str) -> tuple[str, ...]:
    return next((u.packages for u in _KNOWN if repository.lower() in map(str.lower, u.repositories)), ())
