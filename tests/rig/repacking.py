"""Publishing installed packages again, so that a machine with no network can build environments with real torch."""

import io
import zipfile
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name


def republish(index, name, extras=(), seen=None):
    seen = {} if seen is None else seen
    installed, name = metadata.distribution(name), canonicalize_name(name)
    if name not in seen:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", strict_timestamps=False) as archive:
            for file in installed.files:
                if ".." not in file.parts and file.suffix != ".pyc" and file.locate().is_file():
                    archive.write(file.locate(), str(file))
        tag = installed.read_text("WHEEL").rpartition("Tag: ")[2].split()[0]
        index.add(name, (f"{name.replace('-', '_')}-{installed.version}-{tag}.whl", buffer.getvalue()))
    wanted = {"", *extras} - seen.setdefault(name, set())
    seen[name] |= wanted
    for line in map(Requirement, installed.requires or ()):
        if any(line.marker is None or line.marker.evaluate({"extra": extra}) for extra in wanted):
            republish(index, line.name, line.extras, seen)
