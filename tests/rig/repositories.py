"""Generated git repositories whose releases are on the test index, and a git host on loopback."""

import os
import subprocess
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

from tests.rig.index import EPOCH, wheel
from tests.rig.loopback import Loopback

_ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "PATH": os.environ["PATH"]}
# Each commit would start one more git, to see whether the repository needs tidying.
_NO_MAINTENANCE = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "maintenance.auto", "GIT_CONFIG_VALUE_0": "false"}


def core(rate=1, note="", imports=""):
    """A module whose two functions are far enough apart to be two hunks."""
    return f"{imports}\n\n\ndef rate():\n    return {rate}\n" + "\n" * 8 + f"def label():\n    return {note!r}\n"


class History:
    """The repository of one package. Each commit is a day after the one before."""

    def __init__(self, folder, index, name, home=None, hashes="sha1"):
        self.path, self.index, self.name, self.day = Path(folder) / name, index, name, 0
        # Where the package lies in the tree.
        self.home = home or name
        self.path.mkdir(parents=True)
        self.git("init", "-b", "main", f"--object-format={hashes}")
        self.commit("Start", {f"{self.home}/__init__.py": "from .core import *\n", f"{self.home}/core.py": core()})

    def git(self, *arguments):
        date = f"{EPOCH + timedelta(days=self.day):%Y-%m-%dT%H:%M:%SZ}"
        person = {"NAME": "A Maintainer", "EMAIL": "maintainer@example.org", "DATE": date}
        variables = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in person.items()}
        variables |= _ISOLATED | _NO_MAINTENANCE
        done = subprocess.run(["git", *arguments], cwd=self.path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, subject, files=None):
        self.day += 1
        for path, content in (files or {}).items():
            (self.path / path).parent.mkdir(parents=True, exist_ok=True)
            (self.path / path).write_text(content)
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def change(self, subject, **values):
        return self.commit(subject, {f"{self.home}/core.py": core(**values)})

    def chores(self, count=2):
        """Commits that change the package and not what it does."""
        return [self.commit("Tidy", {f"{self.home}/notes.py": f"DAY = {self.day}\n"}) for _ in range(count)]

    def merge(self, branch, subject):
        self.day += 1
        self.git("switch", "main")
        self.git("merge", "--no-ff", "-m", subject, branch)
        return self.git("rev-parse", "HEAD")

    def move(self, home):
        (self.path / home).parent.mkdir(parents=True, exist_ok=True)
        self.git("mv", self.home, home)
        self.home = home
        return self.commit(f"Move the package to {home}")

    def files(self):
        """Those of its wheel."""
        root = self.path / self.home
        return {f"{self.name}/{path.relative_to(root)}": path.read_text() for path in root.rglob("*.py")}

    def release(self, version, tag="v{}", files=None, requires=(), link=None):
        if tag:
            self.git("tag", "-a", "-m", "A release", tag.format(version))
        metadata = f"Project-URL: Source, {link}\n" if link else ""
        self.index.add(self.name, wheel(self.name, version, files or self.files(), requires, more=metadata), self.day)


class GitHost(Loopback):
    """git's own HTTP back end over a folder of owner/name repositories. Like GitHub, it serves partial clones."""

    def __init__(self, folder):
        super().__init__()
        self._variables = _ISOLATED | {
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "uploadpack.allowFilter",
            "GIT_CONFIG_VALUE_0": "true",
        }

    def answer(self, request):
        address = urlsplit(request.path)
        variables = self._variables | {
            "REQUEST_METHOD": request.method,
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=request.body, env=variables, capture_output=True)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, body


class StaticHost(Loopback):
    """A web server that only hands out the files of the same folder, which git calls the dumb protocol."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        for repository in folder.glob("*/*"):
            subprocess.run(["git", "update-server-info"], cwd=repository, env=_ISOLATED, check=True)

    def answer(self, request):
        owner, name, inner = urlsplit(request.path).path.strip("/").split("/", 2)
        file = self._folder / owner / name / ".git" / inner
        return (200, {}, file.read_bytes()) if file.is_file() else (404, {}, b"")
