"""A PEP 691 index of tiny generated wheels."""

import hashlib
import io
import sys
import tarfile
import threading
import zipfile
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, unquote

from tests.rig.loopback import Loopback

# Just after the running Python came out, so that it is the one that dated environments choose.
EPOCH = datetime(2011 + sys.version_info.minor, 10, 10, tzinfo=UTC)
PYTHON = f"3.{sys.version_info.minor}"
TOY = [f"1.{minor}.{patch}" for minor in range(4) for patch in range(3)]


def wheel(name, version, files, requires=(), tag="py3-none-any", more=""):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{more}"
    files = files | {
        f"{stem}.dist-info/METADATA": metadata + "".join(f"Requires-Dist: {line}\n" for line in requires),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{stem}.dist-info/RECORD"])
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path, content in files.items():
            # With no date, so that a fixture which publishes it again gives the same hash.
            archive.writestr(zipfile.ZipInfo(path), content)
    return f"{stem}-{tag}.whl", buffer.getvalue()


def sdist(name, version, files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(f"{name}-{version}/{path}")
            member.size = len(content.encode())
            archive.addfile(member, io.BytesIO(content.encode()))
    return f"{name}-{version}.tar.gz", buffer.getvalue()


class PackageIndex(Loopback):
    """Packages are under /simple; other shelves, such as /cpu, are laid out like PyTorch's index."""

    def __init__(self):
        super().__init__()
        self.simple = f"{self.url}/simple"
        self._pages, self._files = defaultdict(list), {}
        self.failures = 0
        # Without it, uv fetches a whole wheel to learn what that needs.
        self.serves_metadata = False
        # Clear it, and downloads hang until it is set again.
        self.flowing = threading.Event()
        self.flowing.set()

    def add(self, name, file, day=0, yanked=False, shelf="simple", requires_python=None):
        """With no day, the file has no upload time, as on some mirrors."""
        filename, content = file
        self._files[filename] = content
        dated = {} if day is None else {"upload-time": f"{EPOCH + timedelta(days=day):%Y-%m-%dT%H:%M:%SZ}"}
        self._pages[shelf, name].append(
            {
                "filename": filename,
                "url": f"{self.url}/files/{quote(filename)}",
                "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
                "size": len(content),
                **dated,
                "yanked": yanked,
                "requires-python": requires_python,
                "core-metadata": self.serves_metadata and filename.endswith(".whl"),
            }
        )

    def publish(self, name, version, code="", day=0, requires=(), files=None, tag="py3-none-any", **listing):
        module = {f"{name.replace('-', '_')}/__init__.py": code}
        self.add(name, wheel(name, version, module | (files or {}), requires, tag), day, **listing)

    def publish_toy(self, name="toy", versions=TOY):
        """Each release knows its position as N, so a repro can go bad wherever a test wants."""
        for number, version in enumerate(versions):
            self.publish(name, version, f"N = {number}\n", day=3 * number)

    def answer(self, request):
        if self.failures > 0:
            self.failures -= 1
            return 503, {}, b"down"
        shelf, _, name = unquote(request.path).strip("/").rpartition("/")
        if shelf == "files" and name.endswith(".metadata"):
            with zipfile.ZipFile(io.BytesIO(self._files[name.removesuffix(".metadata")])) as archive:
                return 200, {}, archive.read(next(path for path in archive.namelist() if path.endswith("/METADATA")))
        if shelf == "files":
            self.flowing.wait(120)
            return 200, {}, self._files[name]
        headers = {"Content-Type": "application/vnd.pypi.simple.v1+json"}
        meta = {"meta": {"api-version": "1.0"}}
        if name == "simple":
            return 200, headers, meta | {"projects": [{"name": name} for _, name in self._pages]}
        if not (files := self._pages.get((shelf, name))):
            return 404, {}, b""
        if shelf != "simple":
            links = "".join(f'<a href="{file["url"]}">{file["filename"]}</a>' for file in files)
            return 200, {"Content-Type": "text/html"}, f"<html><body>{links}</body></html>".encode()
        etag = {"ETag": f'"{len(files)}"'}
        if request.headers.get("If-None-Match") == etag["ETag"]:
            return 304, etag, b""
        return 200, headers | etag, meta | {"name": name, "files": files}
