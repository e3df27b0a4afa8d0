"""The files of one release with their hashes, as a lock records them."""

import re
from urllib.parse import urldefrag

from packaging.version import Version

from bisector.index.client import PAGE_SECONDS, Index, torch_index, without_credentials
from bisector.locks.safe.change import File
from bisector.settings import Settings


def release_files(settings: Settings, index: Index, name: str, version: Version) -> list[File]:
    if version.local and settings.torch_index_url not in (None, "off"):
        index = torch_index(settings, version.local)
    listed = index.files(name, PAGE_SECONDS).get(Version(version.public), ())
    return [
        File(file.filename, without_credentials(urldefrag(file.url).url), file.digests["sha256"], file.size)
        for file in listed
        if Version(file.version or "0") == version and re.fullmatch(r"\w{64}", file.digests.get("sha256", ""))
    ]
