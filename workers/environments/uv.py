"""uv, with our cache, index and certificates and no more of the user's configuration."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from bisector import codec
from bisector.errors import MachineError
from bisector.index import certificates
from bisector.index.client import Index, without_credentials
from bisector.settings import Settings
from workers.execution.processes import run_trusted
from workers.execution.scratch import write_whole
from workers.execution.task import Task, UntestableError

_KEPT = ["UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_HTTP_TIMEOUT"]
_KEPT += ["UV_PYTHON_INSTALL_MIRROR", "UV_PYTHON_DOWNLOADS", "UV_PYTHON_DOWNLOADS_JSON_URL"]
_OUTAGE = re.compile(r"could not be queried|Failed to fetch|HTTP status|error sending request|No space left|os error")
_MAYBE_STALE = re.compile(r"there is no version of ([\w.-]+)|only ([\w.-]+)\S* (?:is|are) available")
# A mirror of PyTorch's index may carry only some of its builds.
_NO_SUCH_BUILD = re.compile(r"Failed to read `--find-links` URL.*\(404 Not Found\)")
_RELEASE_FAULT = re.compile(
    r"No solution found|wheel is invalid|Failed to parse (metadata|entry|version)|invalid metadata|binary distribution"
)
# uv tells of files over 1 MiB.
_DOWNLOAD = re.compile(r"(Downloading|Downloaded) (\S+)(?: \(([\d.]+)(\w+)\))?")
_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def _downloading(sizes: dict[str, int]) -> str:
    more = f" and {len(sizes) - 1} more" if len(sizes) > 1 else ""
    return f"downloading {max(sizes, key=sizes.__getitem__)}{more} ({sum(sizes.values()) / 1e6:,.0f} MB)"


def _configuration(settings: Settings, refresh: bool, opaque: Sequence[str]) -> Path:
    """Many mirrors send no cache headers, and uv would then fetch every page and wheel header for every release."""
    url = Index(settings).url
    # Where an index has its own rule for pages, uv ignores --refresh.
    pages = "" if refresh else 'api = "max-age=600", '
    caching = f'{{ {pages}files = "max-age=31536000, immutable" }}'
    text = f"[[index]]\nurl = {json.dumps(url)}\ndefault = true\ncache-control = {caching}\n"
    text += "".join(f"[[dependency-metadata]]\nname = {json.dumps(name)}\n" for name in opaque)
    path = settings.folder("recipes") / f"uv-{codec.digest(text)}.toml"
    if not path.exists():
        write_whole(path, text)
    return path


def uv(
    settings: Settings, task: Task, *arguments: object, retries: int | None = None, opaque: Sequence[str] = ()
) -> str:
    """Its standard output. A failure is the machine's unless uv plainly blames the packages.

    `opaque` packages are taken to need nothing: from some mirrors, reading what they need means fetching all of them.
    """
    variables = {
        k: v
        for k, v in os.environ.items()
        if k in _KEPT or not k.startswith(("UV_", "BISECTOR_", "VIRTUAL_", "PYTHON", "SSL_CERT_"))
    }
    variables |= {
        "UV_CACHE_DIR": str(settings.folder("uv")),
        "UV_PYTHON_INSTALL_DIR": str(settings.folder("pythons")),
        "UV_CONFIG_FILE": str(_configuration(settings, "--refresh-package" in arguments, opaque)),
        "UV_LINK_MODE": "hardlink",
        "UV_HTTP_RETRIES": str(settings.index_retries if retries is None else retries),
        "SSL_CERT_FILE": str(certificates.bundle(settings)),
        "NO_COLOR": "1",
        "UV_NO_WRAP": "1",
    }
    downloading: dict[str, int] = {}
    unread = bytearray()

    def watch(chunk: bytes, stderr: bool) -> None:
        # uv writes a line in several pieces.
        lines, _, unread[:] = (unread + chunk).rpartition(b"\n")
        for verb, name, number, unit in _DOWNLOAD.findall(lines.decode(errors="replace")):
            if verb == "Downloading":
                downloading[name] = round(float(number or 0) * _UNITS.get(unit, 1))
            else:
                task.fetched += downloading.pop(name, 0)
            task.activity = _downloading(downloading) if downloading else "installing"

    code, output, errors = run_trusted([find_uv_bin(), *map(str, arguments)], task, variables, watch)
    if code == 0:
        return output
    reason = without_credentials(" ".join(errors[max(0, errors.find("error:")) :].removeprefix("error:").split()))
    if _NO_SUCH_BUILD.search(reason):
        raise UntestableError(reason)
    if _RELEASE_FAULT.search(reason) and not _OUTAGE.search(reason):
        # A cached page may be older than the release.
        if (missing := _MAYBE_STALE.search(reason)) and "--refresh-package" not in arguments:
            return uv(
                settings,
                task,
                *arguments,
                "--refresh-package",
                missing[1] or missing[2],
                retries=retries,
                opaque=opaque,
            )
        raise UntestableError(reason)
    raise MachineError(f"uv failed: {reason[:600]}")
