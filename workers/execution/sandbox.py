"""Confining foreign code: bubblewrap, else Landlock, else nothing. Paths are the same inside and out."""

import glob
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from bisector.errors import MachineError
from bisector.settings import SandboxLevel, Settings
from workers.execution import remedies, supervisor

# Under bubblewrap these are the trial's own, and what it keeps in them is held in memory.
MEMORY_FOLDERS = ("/tmp", "/dev", "/dev/shm")
_WEAKNESSES: dict[SandboxLevel, str] = {
    "landlock": "The sandbox is Landlock: it protects your files, but the repro and the releases can reach the "
    "network.",
    "none": "There is NO sandbox here: the repro and the releases run with all your rights.",
}
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"]
_SYSTEM += ["/sys/devices/system/cpu", "/sys/devices/system/node"]
_SYSTEM += [f"/etc/{name}" for name in ("ld.so.cache", "alternatives", "fonts", "localtime", "os-release")]
_NETWORK = ["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs", "/etc/pki/tls/certs"]
_NETWORK += ["/etc/pki/ca-trust"]
# Landlock cannot hide a file, and libraries such as mimetypes and joblib fail on one that they see but cannot open.
_SEEN_UNDER_LANDLOCK = ["/proc", "/sys", "/etc/passwd", "/etc/group", "/etc/mime.types", "/etc/ssl/openssl.cnf"]
_SEEN_UNDER_LANDLOCK += ["/etc/timezone", "/etc/debian_version", "/etc/lsb-release", *glob.glob("/etc/python3*")]
_DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/shm"]
# Every option given to bubblewrap is in its version 0.4.
_ISOLATION = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL", "--hostname", "localhost"]
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "no_proxy", "NO_PROXY")


@dataclass(frozen=True)
class Jail:
    """What a command may see. `folder` is its own scratch space, with `work` inside as its working folder.

    `if_confined` holds variables that are true only where all else is hidden, and there they override `variables`.
    """

    folder: Path
    variables: Mapping[str, str]
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    network: bool = False
    devices: Sequence[str] = ()
    if_confined: Mapping[str, str] = field(default_factory=dict)

    def variables_under(self, sandbox: SandboxLevel) -> Mapping[str, str]:
        return self.variables if sandbox == "none" else {**self.variables, **self.if_confined}


@cache
def _obstacle(sandbox: SandboxLevel) -> str | None:
    """Why the level does not work here, found by running the command line that a trial gets."""
    if sandbox == "none":
        return None
    if sandbox == "bubblewrap" and not shutil.which("bwrap"):
        return remedies.NO_BUBBLEWRAP
    if sandbox == "landlock" and not supervisor.landlock_version():
        return "This kernel has no Landlock, which came with Linux 5.13."
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as status:
        Path(folder, "work").mkdir()
        command = wrap(["/bin/sh", "-c", ":"], Jail(Path(folder), {}), sandbox, status.fileno())
        # The supervisor ends its command when its input closes, so that stays open until the output has.
        with subprocess.Popen(
            command, env={}, stdin=subprocess.PIPE, stderr=subprocess.PIPE, pass_fds=[status.fileno()], text=True
        ) as process:
            assert process.stderr
            said = " ".join(process.stderr.read().split())
    if process.returncode == 0:
        return None
    return remedies.for_bubblewrap(said) if sandbox == "bubblewrap" else f"Landlock fails here ({said})."


def level(settings: Settings) -> SandboxLevel:
    if sys.platform != "linux":
        raise MachineError("Trials run on Linux only. Use WSL or a container, or a server with --server.")
    if settings.sandbox is None:
        best_first: tuple[SandboxLevel, ...] = ("bubblewrap", "landlock", "none")
        return next(each for each in best_first if not _obstacle(each))
    if obstacle := _obstacle(settings.sandbox):
        raise MachineError(f"BISECTOR_SANDBOX asks for {settings.sandbox}, which does not work. {obstacle}")
    return settings.sandbox


def warning(settings: Settings) -> str | None:
    """What this machine's level leaves open, and how to get the full sandbox."""
    if weakness := _WEAKNESSES.get(level(settings)):
        return f"{weakness} {'BISECTOR_SANDBOX asks for that.' if settings.sandbox else _obstacle('bubblewrap')}"
    return None


def network_variables() -> dict[str, str]:
    """What a trial that may reach the network needs of the worker's own variables."""
    variables = {name: os.environ[name] for name in _CERTIFICATE_VARIABLES if name in os.environ}
    # A proxy's address with a password in it is a secret.
    return variables | {name: os.environ[name] for name in _PROXY_VARIABLES if "@" not in os.environ.get(name, "@")}


def _supervised(command: Sequence[str], rules: str = "-") -> list[str]:
    return [sys.executable, "-I", "-S", supervisor.__file__, rules, *command]


def wrap(command: Sequence[str], jail: Jail, sandbox: SandboxLevel, status_fd: int) -> list[str]:
    if sandbox == "none":
        return _supervised(command)
    readable = [*_SYSTEM, *map(str, jail.readable)]
    if jail.network:
        certificates = [os.environ.get(name, "") for name in _CERTIFICATE_VARIABLES]
        readable += [*_NETWORK, *filter(os.path.isabs, certificates)]
    if jail.devices:
        readable.append("/sys")
    writable = [str(jail.folder), *map(str, jail.writable)]
    if sandbox == "landlock":
        return _under_landlock(command, jail, readable, writable)
    return _under_bubblewrap(command, jail, readable, writable, status_fd)


def _under_landlock(command: Sequence[str], jail: Jail, readable: list[str], writable: list[str]) -> list[str]:
    rules = {"read": [*readable, *_SEEN_UNDER_LANDLOCK, *_NETWORK], "write": [*writable, *_DEVICES, *jail.devices]}
    if jail.devices:
        # CUDA names its threads through /proc.
        rules["write"].append("/proc")
    return _supervised(command, json.dumps(rules))


def _under_bubblewrap(
    command: Sequence[str], jail: Jail, readable: list[str], writable: list[str], status_fd: int
) -> list[str]:
    arguments = [shutil.which("bwrap") or "bwrap", *_ISOLATION, "--json-status-fd", str(status_fd)]
    arguments += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/dev/shm"]
    generated = {
        "passwd": f"trial:x:{os.getuid()}:{os.getgid()}::{jail.folder / 'home'}:/bin/sh\n",
        "group": f"trial:x:{os.getgid()}:\n",
    }
    if jail.network:
        arguments.append("--share-net")
    else:
        generated["hosts"] = "127.0.0.1 localhost\n::1 ip6-localhost\n"
    for name, text in generated.items():
        (jail.folder / name).write_text(text)
        arguments += ["--ro-bind", str(jail.folder / name), f"/etc/{name}"]
    # A path inside another is there already, and bubblewrap cannot mount on it if it is a link.
    folders = tuple(f"{path}/" for path in readable)
    outermost = [path for path in readable if not path.startswith(folders)]
    for flag, paths in (("--ro-bind-try", outermost), ("--bind", writable), ("--dev-bind-try", jail.devices)):
        for path in dict.fromkeys(paths):
            arguments += [flag, path, path]
    return [*arguments, "--remount-ro", "/", "--chdir", str(jail.folder / "work"), "--", *command]
