"""Bisections on a server, through its REST API."""

import contextlib
import sys
import time
import zipfile
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Any, Literal
from urllib.parse import quote, urlsplit

import httpx

from bisector import codec
from bisector.errors import InputError, MachineError
from bisector.index import certificates
from bisector.report.schemas import Bisection, Page, Report, TrialSummary
from bisector.repro.forms import Given
from bisector.settings import Settings
from bisector.spec import Options

# A server that is restarting is waited for, but only once it has been seen to be there.
_PATIENCE_SECONDS = 60


class Remote:
    def __init__(self, url: str, settings: Settings) -> None:
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        token, generated = settings.token, settings.home.expanduser() / "token"
        try:
            if not token and urlsplit(self._url).hostname in ("127.0.0.1", "localhost", "::1") and generated.exists():
                token = generated.read_text().strip()
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            trust = certificates.context()
            self._client = httpx.Client(base_url=f"{self._url}/api/v1", headers=headers, timeout=120, verify=trust)
        except (ValueError, httpx.InvalidURL) as error:
            raise InputError(f"--server {url} or its token cannot be used: {error}.") from None
        self._seen = False

    def call(self, method: str, *path: object, **arguments: Any) -> httpx.Response:
        deadline = time.monotonic() + (_PATIENCE_SECONDS if self._seen and method == "GET" else 0)
        while True:
            try:
                response = self._client.request(
                    method, "/".join(quote(str(part), safe="") for part in path), **arguments
                )
                if response.is_success:
                    self._seen = True
                    return response
                problem = f"{self._url} answered {response.status_code}; is it a Bisector server?"
                with contextlib.suppress(ValueError, KeyError, TypeError):
                    problem = str(response.json()["detail"])
                if response.status_code == 401:
                    raise InputError(f"{self._url} refused the token. Set BISECTOR_TOKEN.")
                if response.status_code < 500:
                    raise InputError(problem)
            except httpx.HTTPError as error:
                problem = f"{self._url} does not answer ({error}). Is `bisector serve` running there?"
            if time.monotonic() >= deadline:
                raise MachineError(problem)
            time.sleep(1)

    def upload(self, path: str, given: Given, options: Options, **more: object) -> httpx.Response:
        values = options.model_dump(by_alias=True, exclude_defaults=True) | {
            "block": given.blocks,
            "filename": given.name,
        }
        with TemporaryFile() as content:
            if isinstance(given.content, bytes):
                content.write(given.content)
            else:
                with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
                    for name, data in given.content.items():
                        archive.writestr(name, data)
            # httpx takes the length from the file on disk.
            content.flush()
            files = {"repro": ("repro", content)}
            return self.call("POST", path, files=files, data={"options": codec.encode(values | more)})

    @contextlib.contextmanager
    def started(self, given: Given, options: Options, jobs: int | None) -> Iterator[str]:
        bisection_id = self.upload("bisections", given, options).json()["id"]
        print(f"{self._url}/bisections/{bisection_id}", file=sys.stderr)
        try:
            yield bisection_id
        except KeyboardInterrupt:
            print(
                f"\nIt goes on at the server. To stop it: bisector cancel {bisection_id} --server {self._url}",
                file=sys.stderr,
            )
            raise

    def wait(self) -> None:
        time.sleep(0.5)

    def page(self, limit: int) -> Page[Bisection]:
        return Page[Bisection].model_validate_json(self.call("GET", "bisections", params={"limit": limit}).content)

    def report(self, bisection_id: str, *, with_curves: bool = True) -> Report:
        return Report.model_validate_json(
            self.call("GET", "bisections", bisection_id, "report", params={"curves": with_curves}).content
        )

    def trials(self, bisection_id: str) -> list[TrialSummary]:
        return (
            Page[TrialSummary].model_validate_json(self.call("GET", "bisections", bisection_id, "trials").content).items
        )

    def log(self, bisection_id: str, trial_id: int) -> str:
        return self.call("GET", "bisections", bisection_id, "trials", trial_id, "log").text

    def document(self, bisection_id: str, kind: Literal["md", "html"]) -> str:
        return self.call("GET", "bisections", bisection_id, f"report.{kind}").text

    def cancel(self, bisection_id: str) -> Bisection:
        return Bisection.model_validate_json(self.call("POST", "bisections", bisection_id, "cancel").content)
