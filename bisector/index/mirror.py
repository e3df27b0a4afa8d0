"""The index and the certificates that the user has already given uv or pip.

Variables come before files, and uv before pip. Each tool's files are read in that tool's own order.
"""

import configparser
import os
import re
import sys
from pathlib import Path
from urllib.parse import quote, unquote

import platformdirs

from bisector.errors import InputError
from bisector.index import uv_settings

_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
_EXTRA_VARIABLES = ("UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_EXTRA_INDEX_URL")
# A password with one of / ? # in it, which would end the host if it were left as it is. Digits alone are a port.
_RAW_PASSWORD = re.compile(r"^(\w+://[^/:@\[]*:)(?!\d+/)([^/?#@]*[/?#][^@]*)@")


def index_url() -> str | None:
    """None for the public index."""
    url = uv_settings.index_in_variables() or os.environ.get("PIP_INDEX_URL")
    url = url or uv_settings.index_in_files() or _pip_options().get("index-url")
    if not url:
        return None
    # Slow to import, and most machines have no mirror.
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return None if url.rstrip("/") == PYPI_SIMPLE_ENDPOINT.rstrip("/") else with_quoted_password(url)


def extra_indexes() -> list[str]:
    """Those that uv or pip search besides their main one. Bisector does not."""
    found = [word for name in _EXTRA_VARIABLES for word in os.environ.get(name, "").split()]
    found += uv_settings.extra_indexes_in_files()
    return list(dict.fromkeys([*found, *_pip_options().get("extra-index-url", "").split()]))


def certificate_paths() -> list[Path]:
    """Files and folders."""
    given = [part for name in _CERTIFICATE_VARIABLES for part in os.environ.get(name, "").split(os.pathsep)]
    return [Path(path).expanduser() for path in (*given, _pip_options().get("cert")) if path]


def with_quoted_password(url: str) -> str:
    return _RAW_PASSWORD.sub(lambda found: f"{found[1]}{quote(unquote(found[2]), safe='')}@", url)


def _pip_options() -> dict[str, str]:
    """Those of `pip install`. A later file overrides an earlier one."""
    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return {}
    paths = [*(folder / "pip/pip.conf" for folder in uv_settings.system_folders()), Path("/etc/pip.conf")]
    if not os.path.exists(chosen):
        paths += [Path("~/.pip/pip.conf").expanduser(), platformdirs.user_config_path() / "pip/pip.conf"]
    paths += [Path(os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") or sys.prefix, "pip.conf")]
    parser = configparser.RawConfigParser(strict=False)
    for path in [*paths, Path(chosen)]:
        try:
            parser.read(path)
        except (configparser.Error, UnicodeDecodeError):
            # The parser's own message quotes the line, which may hold a password.
            raise InputError(f"{path} may name your index, but is not a pip.conf that can be read. Mend it.") from None
    sections = filter(parser.has_section, ("global", "install"))
    return {name.replace("_", "-"): value for section in sections for name, value in parser.items(section)}
