"""`bisector doctor`: one line for each thing that Bisector depends on."""

import re
import shutil
import subprocess
from collections.abc import Callable
from typing import Literal

from bisector.errors import BisectorError, MachineError
from bisector.index import mirror
from bisector.index.client import Index, first_upload, without_credentials
from bisector.settings import Settings, load_settings
from bisector.store import nodes
from bisector.store.database import Database
from workers import self_test
from workers.environments import cache, interpreters
from workers.environments.uv import uv
from workers.execution import devices, sandbox
from workers.execution.task import Task

_LOW_DISK = 10 * 10**9
Finding = tuple[Literal["ok", "warn", "FAIL"], str]


def _disk(settings: Settings) -> Finding:
    free = shutil.disk_usage(settings.folder()).free
    return (
        "ok" if free > _LOW_DISK else "warn",
        f"{free / 1e9:.0f} GB free in {settings.folder()}; torch takes 1.5-5 GB a release",
    )


def _sandbox(settings: Settings) -> Finding:
    warning = sandbox.warning(settings)
    return ("warn", warning) if warning else ("ok", sandbox.level(settings))


def _installed(settings: Settings) -> list[str]:
    versions = sorted(interpreters.candidates(None), key=lambda version: int(version[2:]))
    return [version for version in versions if interpreters.installed(settings, version)]


def _trial(settings: Settings) -> Finding:
    problems = {version: self_test.problem(settings, version) for version in _installed(settings)}
    if failed := [f"Python {version}: {problem}" for version, problem in problems.items() if problem]:
        return "FAIL", "; ".join(failed)
    return "ok", f"a tiny one ran under {sandbox.level(settings)} on each of those Pythons"


def _pythons(settings: Settings) -> Finding:
    found = _installed(settings)
    if {"3.6", "3.7"} <= set(found) or shutil.which("micromamba"):
        return "ok", ", ".join(found)
    return "warn", f"{', '.join(found)}; releases from before 2020 may need 3.6 or 3.7, from pyenv or micromamba"


def _index(settings: Settings) -> Finding:
    index = Index(settings)
    releases = index.files("torch")
    found = f"{without_credentials(index.url)} lists {len(releases)} releases of torch"
    # A private index may lack torch, and still show whether it keeps dates.
    sample = releases or index.files("pip")
    undated = bool(sample) and not any(map(first_upload, sample.values()))
    if undated:
        found += (
            ", but gives no upload times. So an old release gets today's dependencies, may not run with them, and may "
            "be blamed for their changes. Set BISECTOR_INDEX_URL to an index that has them (PEP 700)"
        )
    if extras := [url for url in mirror.extra_indexes() if url.rstrip("/") != index.url.rstrip("/")]:
        found += f". Not searched, unlike by uv or pip: {', '.join(map(without_credentials, extras))}"
    return "ok" if releases and not undated else "warn", found


def _database(settings: Settings) -> Finding:
    db = Database(settings)
    with db.transaction() as session:
        return "ok", f"{db.engine.dialect.name}, up to date; workers alive: {len(nodes.alive(session))}"


def _broker(settings: Settings) -> Finding:
    if not settings.broker_url:
        return "ok", "none; `bisector serve` runs trials itself"
    import redis

    try:
        redis.Redis.from_url(settings.broker_url, socket_timeout=5, socket_connect_timeout=5).ping()
    except (redis.RedisError, ValueError) as error:
        raise MachineError(f"Redis does not answer: {error}") from None
    return "ok", "Redis answers"


def _uv(settings: Settings) -> Finding:
    version = uv(settings, Task(), "--version").strip()
    warning = cache.unknown_layout(settings)
    return ("warn", f"{version}. {warning}") if warning else ("ok", version)


def _git(settings: Settings) -> Finding:
    if not shutil.which("git"):
        return "warn", "not installed, so no commit can be named; install git 2.31 or later"
    found = subprocess.run(["git", "--version"], capture_output=True, text=True, check=False).stdout.strip()
    if [*map(int, re.findall(r"\d+", found)[:2])] < [2, 31]:
        return "warn", f"{found}; naming a commit needs 2.31 or later"
    return "ok", found


def _gpu(settings: Settings) -> Finding:
    cards = devices.find_cards()
    return "ok", devices.describe(cards) if cards else f"{devices.describe(cards)}; CPU trials only"


def examine() -> bool:
    settings, healthy = load_settings(), True
    checks: dict[str, Callable[[Settings], Finding]] = {
        "disk": _disk,
        "sandbox": _sandbox,
        "uv": _uv,
        "git": _git,
        "pythons": _pythons,
        "trial": _trial,
        "index": _index,
        "database": _database,
        "broker": _broker,
        "gpu": _gpu,
    }
    for name, check in checks.items():
        try:
            level, found = check(settings)
        except (BisectorError, OSError) as error:
            level, found = "FAIL", str(error)
        healthy = healthy and level != "FAIL"
        print(f"{level:<5}{name:<10}{found}")
    return healthy
