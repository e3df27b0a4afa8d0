"""A PEP 691 package index. An outage raises MachineError, so it can never be read as a fact about a release."""

import difflib
import re
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from packaging.version import InvalidVersion, Version
from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    PYPI_SIMPLE_ENDPOINT,
    DigestMismatchError,
    DistributionPackage,
    IndexPage,
    ProjectPage,
    PyPISimple,
    UnsupportedContentTypeError,
)
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from bisector.errors import InputError, MachineError
from bisector.index import certificates
from bisector.releases import Release, dated
from bisector.settings import Settings

Files = dict[Version, list[DistributionPackage]]
# How old a package's page may be, for all that is not a look for new releases.
PAGE_SECONDS = 600
_MOST_LISTED_BYTES = 1_000_000


def without_credentials(text: str) -> str:
    # A password may hold a slash, so after a colon the login runs to the next @.
    return re.sub(r'(?<=://)([^/\s]*@|[^/\s:"]*:[^\s"@]*@)', "", text)


class _Trusting(HTTPAdapter):
    """requests would let REQUESTS_CA_BUNDLE override the certificates of a session."""

    def __init__(self, bundle: Path, retries: Retry) -> None:
        super().__init__(max_retries=retries)
        self._bundle = str(bundle)

    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> requests.Response:
        options["verify"] = self._bundle
        return super().send(request, *arguments, **options)


def _cause(error: Exception) -> str:
    if isinstance(error, requests.exceptions.SSLError):
        return "its certificate is not trusted; set SSL_CERT_FILE to the PEM file of its authority"
    return "no connection" if isinstance(error, requests.ConnectionError) else without_credentials(str(error))[:200]


@dataclass(frozen=True)
class _Page:
    files: Files
    etag: str | None
    read: float


class Index:
    def __init__(self, settings: Settings, url: str | None = None) -> None:
        self.url = (url or settings.index_url or PYPI_SIMPLE_ENDPOINT).rstrip("/") + "/"
        if urlsplit(self.url).scheme not in ("http", "https"):
            shown = without_credentials(self.url)
            raise InputError(f"The index must be an http or https address, not {shown!r}. Set BISECTOR_INDEX_URL.")
        self._settings = settings
        self._pages: dict[str, _Page] = {}

    def _session(self, retrying: bool = True) -> requests.Session:
        retries = Retry(
            self._settings.index_retries if retrying else 0,
            backoff_factor=0.5,
            status_forcelist=(408, 429, *range(500, 600)),
            raise_on_status=False,
            # It may ask for hours. The trial is put off instead.
            respect_retry_after_header=False,
        )
        session = requests.Session()
        for scheme in ("http://", "https://"):
            session.mount(scheme, _Trusting(certificates.bundle(self._settings), retries))
        return session

    def files(self, package: str, max_age: float = 0) -> Files:
        """By version; empty if the index has no such package. A page that was read before is only revalidated."""
        known = self._pages.get(package)
        if known and time.monotonic() - known.read < max_age:
            return known.files
        headers = {"Accept": ACCEPT_JSON_PREFERRED} | ({"If-None-Match": known.etag} if known and known.etag else {})
        try:
            with self._session() as session:
                response = session.get(f"{self.url}{package}/", headers=headers, timeout=(10, 60))
            if response.status_code == 404:
                return {}
            response.raise_for_status()
            unchanged = response.status_code == 304
            files = known.files if known and unchanged else _by_version(ProjectPage.from_response(response, package))
        except (requests.RequestException, ValueError, UnsupportedContentTypeError) as error:
            shown = without_credentials(self.url)
            raise MachineError(
                f"The index at {shown} did not answer for {package} ({_cause(error)}). Try again."
            ) from None
        etag = response.headers.get("ETag") or headers.get("If-None-Match")
        self._pages[package] = _Page(files, etag, time.monotonic())
        return files

    def releases(self, package: str, familiar: Iterable[str] = (), max_age: float = 0) -> list[Release]:
        files = self.files(package, max_age)
        if not files:
            near = difflib.get_close_matches(package, {*familiar, *self._names()} - {package}, cutoff=0.7)
            hint = f" Did you mean {' or '.join(near)}?" if near else ""
            raise InputError(f"The index has no package named {package}.{hint}", "package")
        return dated([_release(version, its_files) for version, its_files in files.items()])

    def download(self, file: DistributionPackage, folder: Path) -> Path:
        path = folder / Path(file.filename).name
        own = urlsplit(self.url)
        # Credentials go to the index's own host and no other.
        same_host = own.username and urlsplit(file.url).hostname == own.hostname
        login = requests.utils.get_auth_from_url(self.url) if same_host else None
        try:
            with PyPISimple(self.url, auth=login, session=self._session()) as client:
                client.download_package(file, path, verify=bool(file.digests), timeout=120)
        except (requests.RequestException, DigestMismatchError) as error:
            raise MachineError(without_credentials(f"Could not download {file.filename}: {error}")) from None
        return path

    def _names(self) -> list[str]:
        """The packages of a small private index. The public one lists too many to fetch for a hint."""
        if self.url == PYPI_SIMPLE_ENDPOINT:
            return []
        try:
            with (
                self._session(retrying=False) as session,
                session.get(self.url, headers={"Accept": ACCEPT_JSON_PREFERRED}, timeout=3, stream=True) as response,
            ):
                small = 0 < int(response.headers.get("Content-Length", 0)) < _MOST_LISTED_BYTES
                return IndexPage.from_response(response).projects if response.ok and small else []
        except (requests.RequestException, ValueError, UnsupportedContentTypeError):
            return []


def torch_index(settings: Settings, build: str) -> Index:
    """The part of PyTorch's index that has one build, such as cu121 or nightly/cpu."""
    return Index(settings, f"{settings.torch_index_url}".rstrip("/") + f"/{build}")


def _by_version(page: ProjectPage) -> Files:
    files: Files = defaultdict(list)
    for file in page.packages:
        if file.package_type in ("wheel", "sdist"):
            try:
                files[Version(Version(file.version or "").public)].append(file)
            except InvalidVersion:
                continue
    return dict(files)


def first_upload(files: Iterable[DistributionPackage]) -> datetime | None:
    return min((file.upload_time for file in files if file.upload_time), default=None)


def _release(version: Version, files: list[DistributionPackage]) -> Release:
    uploaded = first_upload(files)
    # A nightly carries its date in its version, which is more reliable than its index's upload time.
    if re.fullmatch(r"20\d\d(0[1-9]|1[012])([012]\d|3[01])", str(version.dev)):
        uploaded = datetime.strptime(str(version.dev), "%Y%m%d").replace(tzinfo=UTC)
    return Release(
        str(version),
        uploaded,
        size=max((file.size or 0 for file in files), default=0),
        yanked=all(file.is_yanked for file in files),
        has_wheel=any(file.package_type == "wheel" for file in files),
    )
