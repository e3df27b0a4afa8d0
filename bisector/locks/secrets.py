"""Masking the passwords and tokens in a lock, before it is read or stored."""

import re
from collections.abc import Iterable

MASK = "****"
_SCHEME = r"(?<![\w+])[a-zA-Z][\w+]{1,20}://"
_ADDRESS = re.compile(rf"""({_SCHEME})((?:(?!{_SCHEME})[^\s"])+)""")
_HOST_AND_PATH = re.compile(r"[\w.-]{1,255}\.[A-Za-z]{2,63}(:\d+)?/")
_VARIABLE = re.compile(r"\$\{?\w+\}?")
_PLAIN_PARAMETERS = ("rev", "ref", "branch", "tag", "subdirectory", "lfs", "egg")
# Their paths hold the names of people and projects, which can look like anything, and never a token.
_GIT_HOSTS = re.compile(r"(?i)([\w-]+\.)?(github|githubusercontent|gitlab)\.com|bitbucket\.org|huggingface\.co")
_WORD = re.compile(
    r"[A-Z]?[a-z]{1,20}(?:[A-Z][a-z]{2,20})*|[A-Z]{1,4}|\d{1,8}|(?:v|cu|cuda|cp|py|python|rocm|torch|x|pypi)\d{1,4}|"
)
# Indexes keep each file in folders that are named after its hash.
_HASH_FOLDERS = re.compile(r"/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{28,60}(?=/)|/\+f/[0-9a-f]{3}/[0-9a-f]{13}(?=/)")
_FILE = re.compile(r".+\.(whl|tar\.\w+|tgz|zip|git|html|txt|conda)(@.*)?")
_CONDA_VARIABLES = re.compile(r"(?m)^variables:[ \t]*\r?\n(?:[ \t]+\S.*\n?)+")


class Masker:
    """A token in a path or a query may also tell two files apart, so each gets a number of its own.

    One Masker serves all the `texts` that will be compared. Masking masked text changes nothing.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        used = [int(number) for text in texts for number in re.findall(r"\*{4}(\d{1,9})", text)]
        self._last_used = max(used, default=0)
        self._numbers: dict[str, int] = {}

    def masked(self, text: str) -> str:
        text = _CONDA_VARIABLES.sub(lambda block: re.sub(r"(?<=: )[^\r\n]+", f"'{MASK}'", block[0]), text)
        return _ADDRESS.sub(self._address, text)

    def _address(self, found: re.Match[str]) -> str:
        scheme, (login, rest) = found[1], _split_login(found[2])
        if login and not (login == "git" or all(map(_VARIABLE.fullmatch, login.split(":")))):
            login = MASK
        parts = re.fullmatch(r"([^/?#'`]*)([^?#'`]*)([^#'`]*)(.*)", rest)
        assert parts
        host, path, query, tail = parts.groups()
        if scheme.lower() in ("http://", "https://") and not _GIT_HOSTS.fullmatch(host):
            path = self._path(path)
        query = re.sub(r"([?&])([^=&]*=)?([^&]+)", self._parameter, query)
        return f"{scheme}{login}{'@' if login else ''}{host}{path}{query}{tail}"

    def _path(self, path: str) -> str:
        """A folder stays if it is made of words and short numbers, or repeats the file's name."""
        last = path.rpartition("/")[2]
        file = last[:255].lower().replace("_", "-") if _FILE.match(last) else ""
        hashed = set("".join(_HASH_FOLDERS.findall(path)).split("/"))

        def is_plain(folder: str) -> bool:
            if folder in hashed or folder.lower().replace("_", "-") in file or _VARIABLE.fullmatch(folder):
                return True
            return all(map(_WORD.fullmatch, re.split(r"[-_.+~,;)\\]", folder)))

        return "/".join(folder if is_plain(folder) else self._numbered(folder) for folder in path.split("/"))

    def _parameter(self, found: re.Match[str]) -> str:
        name = found[2] or ""
        is_plain = name.rstrip("=") in _PLAIN_PARAMETERS or _VARIABLE.fullmatch(found[3])
        return found[0] if is_plain else f"{found[1]}{name}{self._numbered(found[3])}"

    def _numbered(self, secret: str) -> str:
        if secret.startswith(MASK):
            return secret
        return f"{MASK}{self._numbers.setdefault(secret, self._last_used + len(self._numbers) + 1)}"


def _split_login(address: str) -> tuple[str, str]:
    """(login, host and the rest). A login may hold @ and /, and an @ in a path starts a git revision."""
    authority = address.partition("/")[0]
    end = authority.rfind("@")
    if ":" in authority and not re.fullmatch(r"(\[.*\]|[^:@]*)(:\d+)?([?#'`,;)].*)?", authority):
        signs = [sign.start() for sign in re.finditer("@", address)]
        before_a_host = [sign for sign in signs if _HOST_AND_PATH.match(address, sign + 1)]
        end = max([end, *signs[:1], *before_a_host])
    return (address[:end], address[end + 1 :]) if end > 0 else ("", address)


def masked(text: str) -> str:
    return Masker([text]).masked(text)
