"""One set of trusted certificates for every client, since requests, httpx and uv each read another variable."""

import contextlib
import re
import ssl
import uuid
from functools import cache
from pathlib import Path

import certifi

from bisector import codec
from bisector.index import mirror
from bisector.settings import Settings

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\s\w+/=]+-----END CERTIFICATE-----", re.ASCII)


@cache
def _trusted(*given: Path) -> str:
    """The public authorities, the system's, and those that the user has given uv or pip, as PEM."""
    found, system = [], Path(ssl.get_default_verify_paths().openssl_cafile)
    for path in dict.fromkeys([Path(certifi.where()), system, *given]):
        # A variable that points at nothing is common, and harmless unless a certificate is then refused.
        for file in sorted(path.glob("*")) or [path]:
            with contextlib.suppress(OSError):
                found += _CERTIFICATE.findall(file.read_text(errors="replace"))
    return "\n".join(dict.fromkeys(found)) + "\n"


def context() -> ssl.SSLContext:
    """The same for an HTTP client."""
    return ssl.create_default_context(cadata=_trusted(*mirror.certificate_paths()))


@cache
def _file_name(text: str) -> str:
    return f"{codec.digest(text)[:16]}.pem"


def bundle(settings: Settings) -> Path:
    """The same as a file."""
    text = _trusted(*settings.certificate_paths)
    path = settings.folder("certificates") / _file_name(text)
    if not path.exists():
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_text(text)
        partial.replace(path)
    return path
