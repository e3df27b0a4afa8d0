"""Settings, read from BISECTOR_* variables."""

import contextlib
import os
import shutil
import stat
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import AfterValidator, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from bisector.errors import InputError, MachineError
from bisector.index import mirror
from bisector.index.repositories import GITHUB

SandboxLevel = Literal["bubblewrap", "landlock", "none"]
IndexAddress = Annotated[str, AfterValidator(mirror.with_quoted_password)]


def _git_host(typed: str) -> str:
    if typed.startswith("/"):
        return Path(typed).as_uri()
    if typed != "off" and not typed.startswith(("https://", "http://", "ssh://", "git://", "file://")):
        raise ValueError(f"give an address such as {GITHUB}, or off")
    return typed


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="BISECTOR_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("bisector"))
    # None is the public index.
    index_url: IndexAddress | None = Field(default_factory=mirror.index_url, repr=False)
    # "off", or an index laid out like PyTorch's. Unset, uv knows where that is.
    torch_index_url: IndexAddress | None = Field(None, repr=False)
    # Where a repository that is named as owner/name is fetched from, or "off".
    git_host_url: Annotated[str, AfterValidator(_git_host)] = Field(GITHUB, repr=False)
    index_retries: int = Field(3, ge=0)
    python_downloads: bool = True
    cache_gb: float | None = Field(None, gt=0)
    scratch_gb: float | None = Field(None, gt=0)
    sandbox: SandboxLevel | None = None
    github_api_url: str = "https://api.github.com"
    github_token: str | None = Field(None, repr=False)

    database_url: str | None = Field(None, repr=False)
    broker_url: str | None = Field(None, repr=False)
    token: str | None = Field(None, repr=False)
    public_url: str | None = None
    lease_seconds: float = Field(60, ge=0.5)
    outage_attempts: int = Field(10, ge=1)
    max_queued: int = Field(500, ge=1)

    max_runs: int = Field(1000, ge=2)
    retention_days: float = Field(90, gt=0)

    node_name: str | None = None
    slots: int | None = Field(None, ge=1)
    data_sets: dict[str, Path] = {}
    allow_weak_sandbox: bool = False

    github_secret: str | None = Field(None, repr=False)
    poll_seconds: float = Field(900, gt=0)
    cooldown_seconds: float = Field(3600, ge=0)
    destinations: dict[str, str] = Field({}, repr=False)

    @cached_property
    def certificate_paths(self) -> list[Path]:
        """Read once, since every call of uv needs them."""
        return mirror.certificate_paths()

    def folder(self, name: str = "") -> Path:
        path = _resolved(self.home.expanduser().absolute())
        try:
            if name and _is_ready(f"{path}/", name):
                return path / name
            # Repros, logs and the token are nobody else's business.
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            (path / name).mkdir(parents=True, exist_ok=True)
            # A home that was there before may hold other things, so it keeps its mode and what is ours is closed.
            if name:
                make_private(path / Path(name).parts[0])
        except OSError as error:
            raise MachineError(f"Cannot write to {path}: {error.strerror}. Set BISECTOR_HOME.") from error
        return path / name

    def cache_budget(self, used: int) -> int:
        if self.cache_gb is not None:
            return int(self.cache_gb * 1e9)
        return min(40 * 10**9, (shutil.disk_usage(self.folder()).free + used) // 2)


@lru_cache(maxsize=16)
def _resolved(home: Path) -> Path:
    return home.resolve()


def _is_ready(home: str, name: str) -> bool:
    """Whether it is there, and private. Each trial asks for dozens, and looking is quicker than making sure."""
    return os.path.isdir(home + name) and not os.stat(home + name.partition("/")[0]).st_mode & 0o077


def make_private(path: Path) -> None:
    """Take away the rights of the group and of others. What another user owns is theirs to decide."""
    with contextlib.suppress(FileNotFoundError, PermissionError):
        path.chmod(stat.S_IMODE(path.stat().st_mode) & 0o700)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"BISECTOR_{str(problem['loc'][0]).upper()}: {problem['msg']}.") from None
    except SettingsError as error:
        raise InputError(f"A BISECTOR_ setting that takes a JSON object holds something else: {error}.") from None
