"""uv, with our cache and index and none of the user's configuration."""

import os
import re

from uv import find_uv_bin

from bisector.errors import MachineError
from bisector.index import without_credentials
from bisector.settings import Settings
from workers.processes import run_trusted
from workers.task import Task, UntestableError

_KEPT = ("UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_HTTP_TIMEOUT", "UV_PYTHON_INSTALL_MIRROR", "UV_PYTHON_DOWNLOADS")
_OUTAGE = re.compile(r"could not be queried|Failed to fetch|HTTP status|error sending request|No space left|os error")
_RELEASE_FAULT = re.compile(
    r"No solution found|wheel is invalid|Failed to parse (metadata|entry|version)|invalid metadata|binary distribution"
)


def uv(settings: Settings, task: Task, *arguments: object, retries: int | None = None) -> str:
    """Its standard output. A failure is the machine's unless uv plainly blames the packages."""
    variables = {
        k: v
        for k, v in os.environ.items()
        if k in _KEPT or not k.startswith(("UV_", "BISECTOR_", "VIRTUAL_", "PYTHON"))
    }
    variables |= {
        "UV_CACHE_DIR": str(settings.folder("uv")),
        "UV_PYTHON_INSTALL_DIR": str(settings.folder("pythons")),
        "UV_NO_CONFIG": "1",
        "UV_LINK_MODE": "hardlink",
        "UV_HTTP_RETRIES": str(settings.index_retries if retries is None else retries),
        "NO_COLOR": "1",
        "UV_NO_WRAP": "1",
    }
    if settings.index_url:
        variables["UV_DEFAULT_INDEX"] = settings.index_url
    downloading: dict[str, str] = {}

    def watch(chunk: bytes, stderr: bool) -> None:
        for verb, name, size in re.findall(
            r"(Downloading|Downloaded) (\S+)( \(.+?\))?", chunk.decode(errors="replace")
        ):
            if verb == "Downloading":
                downloading[name] = name + size
            else:
                downloading.pop(name, None)
            task.activity = f"downloading {', '.join(list(downloading.values())[:3])}" if downloading else "installing"

    code, output, errors = run_trusted([find_uv_bin(), *map(str, arguments)], task, variables, watch)
    if code == 0:
        return output
    reason = without_credentials(" ".join(errors[max(0, errors.find("error:")) :].removeprefix("error:").split()))
    if _RELEASE_FAULT.search(reason) and not _OUTAGE.search(reason):
        raise UntestableError(reason)
    raise MachineError(f"uv failed: {reason[:600]}")
