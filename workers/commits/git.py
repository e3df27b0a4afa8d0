"""The git command. It runs no hook, asks no question, and reaches the network only when it is given a remote."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bisector.index.client import without_credentials
from workers.execution.task import Task

_MOST_SECONDS = 3600
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "protocol.allow": "never",
    # The cache's repositories are bare, and are entered by their folder.
    "safe.bareRepository": "all",
    "http.lowSpeedLimit": "1000",
    "http.lowSpeedTime": "60",
    # Trees and files are asked for by their hashes, which older versions of the protocol refuse.
    "protocol.version": "2",
}
_PROTOCOLS = ("https", "http", "ssh", "git", "file")
_LOGIN_HELPER = r"""!f() { printf 'username=%s\npassword=%s\n' "$LOGIN_USER" "$LOGIN_PASSWORD"; }; f"""
# How the user reaches their hosts. Others, such as GIT_DIR under a hook, would point git at another repository.
_KEPT = ("GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_CONFIG_", "GIT_ASKPASS", "GIT_EXEC_PATH")


class GitError(Exception):
    """Commits cannot be had. Its text is a cause that can follow "Commits were not run:"."""


def git(
    folder: Path,
    task: Task,
    *arguments: str,
    stdin: str = "",
    remote: str | None = None,
    seconds: float = _MOST_SECONDS,
    variables: Mapping[str, str] | None = None,
) -> bytes:
    """Its standard output. `remote` becomes the address of origin, which is never written to disk."""
    if shutil.which("git") is None:
        raise GitError("git is not installed")
    deadline = time.monotonic() + seconds
    with tempfile.TemporaryFile() as given:
        given.write(stdin.encode())
        given.seek(0)
        with subprocess.Popen(
            ["git", "-C", str(folder), *arguments],
            env={**_variables(remote), **(variables or {})},
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # With no terminal, ssh cannot ask for a password either.
            start_new_session=True,
        ) as process:
            try:
                with _ending_with_us(process) if remote else contextlib.nullcontext():
                    output, errors = _awaited(process, task, deadline)
            except TimeoutError:
                raise GitError(f"git got no answer in {seconds:g} s") from None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise GitError(_reason(errors.decode(errors="replace")))
    return output


@contextlib.contextmanager
def _ending_with_us(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """In a session of its own, git hears nothing of our end. This shell's input closes then, even if we are killed."""
    command = ["sh", "-c", f"read line; kill -9 -{process.pid}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as guard:
        try:
            yield
        finally:
            guard.kill()


def _awaited(process: subprocess.Popen[bytes], task: Task, deadline: float) -> tuple[bytes, bytes]:
    while time.monotonic() < deadline:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=0.2)
        task.check()
    raise TimeoutError


def _variables(remote: str | None) -> dict[str, str]:
    variables = {k: v for k, v in os.environ.items() if k.startswith(_KEPT) or not k.startswith(("GIT_", "BISECTOR_"))}
    variables |= {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1"}
    variables["GIT_NO_LAZY_FETCH"] = "1"
    settings = list(_SETTINGS.items())
    if remote:
        settings += [(f"protocol.{name}.allow", "always") for name in _PROTOCOLS]
        address = urlsplit(remote)
        # git gives the address to its children as an argument, which any user of the machine can read.
        if address.scheme in ("http", "https") and "@" in address.netloc:
            site = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
            remote = site + address.path
            variables["LOGIN_USER"], variables["LOGIN_PASSWORD"] = (
                unquote(address.username or ""),
                unquote(address.password or ""),
            )
            # The empty value sets the user's own helpers aside, which would store the login.
            settings += [(f"credential.{site}.helper", helper) for helper in ("", _LOGIN_HELPER)]
        settings.append(("remote.origin.url", remote))
    theirs = int(variables.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(settings, start=theirs):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables | {"GIT_CONFIG_COUNT": str(theirs + len(settings))}


def _reason(errors: str) -> str:
    lines = [line for line in errors.splitlines() if line.startswith(("fatal:", "error:"))] or errors.splitlines()
    reason = lines[0].removeprefix("fatal:").removeprefix("error:").strip() if lines else "git failed"
    # GitHub answers so for a repository that is not there, too.
    if "could not read Username" in reason:
        return "it does not exist, or it needs a login that git's credential helper does not have"
    return without_credentials(reason)[:300].rstrip(".")
