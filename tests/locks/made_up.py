"""Made-up locks, laid out as each tool lays them out."""

import hashlib
import json
from dataclasses import dataclass

from bisector.locks.safe.change import File

HOST = "https://index.example.invalid"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    marker: str = ""
    extra: str = ""
    comment: str = ""
    is_dev: bool = False
    # Unless it is held back, when conda has to choose the build.
    build: str = "py311h0123abc_0"


def files_of(name, version):
    stem = f"{name.lower().replace('-', '_')}-{version}"
    names = [f"{stem}-py3-none-any.whl", f"{stem}.tar.gz"]
    return [File(each, f"{HOST}/files/{each}", hashlib.sha256(each.encode()).hexdigest(), 100) for each in names]


def hashes(package):
    return sorted(f"sha256:{file.sha256}" for file in files_of(package.name, package.version))


def requirement(p):
    return f"{p.name}{p.extra and f'[{p.extra}]'}=={p.version}{p.marker and f' ; {p.marker}'}"


def requirements(packages, fork):
    lines = [f"{requirement(p)}{p.comment and f'  # {p.comment}'}\n" for p in packages]
    return f"# Pinned by hand.\n--no-binary fork\nfork @ git+{fork}@abc\nloose>=1\n\n{''.join(lines)}"


def hashed(packages, fork):
    entries = [" \\\n    --hash=".join([requirement(p), *hashes(p)]) + f"\n    # via {p.comment}\n" for p in packages]
    return f"--extra-index-url {fork}\n\n{''.join(entries)}"


def pip_list(packages, fork):
    return "Package    Version\n---------- -------\n" + "".join(f"{p.name:10} {p.version}\n" for p in packages)


def conda_list(packages, fork):
    rows = "".join(f"{p.name:12}{p.version:12}{p.build:20}{fork}\n" for p in packages)
    return f"# Name      Version     Build               Channel\n{rows}"


def conda_list_export(packages, fork):
    return "# platform: linux-64\n" + "".join(f"{p.name}={p.version}={p.build}\n" for p in packages)


def conda_env(packages, fork):
    own = "".join(f"  - {p.name}={p.version}={p.build}\n" for p in packages if not p.is_dev)
    pip = "".join(f"      - {p.name}=={p.version}\n" for p in packages if p.is_dev)
    return (
        f"name: demo\nchannels:\n  - {fork}\ndependencies:\n  - python=3.11.9=h1_0\n{own}  - pip:\n{pip}prefix: /opt\n"
    )


def array(items):
    return "[\n" + "".join(f"    {item},\n" for item in items) + "]"


def optional(key, value):
    return f"{key} = {json.dumps(value)}\n" if value else ""


def entry(p, rest, table="package"):
    comment = f"# {p.comment}\n" if p.comment else ""
    return f'[[{table}]]\nname = "{p.name}"\n{comment}version = "{p.version}"\n{rest}\n'


def listed_files(p):
    return array(f'{{file = "{f.name}", hash = "sha256:{f.sha256}"}}' for f in files_of(p.name, p.version))


def uv(packages, fork):
    def files(p):
        wheel, sdist = (
            f'{{ url = "{f.url}", hash = "sha256:{f.sha256}", size = 100 }}' for f in files_of(p.name, p.version)
        )
        return f'source = {{ registry = "{HOST}/simple" }}\nsdist = {sdist}\nwheels = {array([wheel])}\n'

    edges = array(
        f'{{ name = "{p.name}", version = "{p.version}", marker = "{p.marker}" }}'
        if p.marker
        else f'{{ name = "{p.name}" }}'
        for p in packages
    )
    project = entry(Package("demo", "0.1"), f'source = {{ virtual = "." }}\ndependencies = {edges}\n')
    git = entry(Package("fork", "1"), f'source = {{ git = "{fork}?branch=main#abc" }}\n')
    return "version = 1\n\n" + project + git + "".join(entry(p, files(p)) for p in packages)


def poetry(packages, fork):
    def rest(p):
        groups = optional("groups", ["dev" if p.is_dev else "main"])
        return f'{groups}{optional("markers", p.marker)}files = {listed_files(p)}\n\n[package.extras]\nx = ["y"]\n'

    git = entry(Package("fork", "1"), f'files = []\n\n[package.source]\ntype = "git"\nurl = "{fork}"\n')
    return (
        "# Generated.\n\n" + "".join(entry(p, rest(p)) for p in packages) + git + '[metadata]\nlock-version = "2.1"\n'
    )


def poetry_of_2021(packages, fork):
    entries = "".join(entry(p, 'category = "main"\n') for p in packages)
    files = "".join(f"{p.name.lower()} = {listed_files(p)}\n" for p in packages)
    return f'{entries}[metadata]\nlock-version = "1.1"\n\n[metadata.files]\n{files}'


def pdm(packages, fork):
    def entries(p):
        rest = optional("groups", ["dev" if p.is_dev else "default"]) + optional("marker", p.marker)
        rest += f"files = {listed_files(p)}\n"
        return entry(p, rest) + (entry(p, optional("extras", [p.extra]) + rest) if p.extra else "")

    git = entry(Package("fork", "1"), f'git = "{fork}"\nrevision = "abc"\n')
    return '[metadata]\nlock_version = "4.5.0"\n\n' + git + "".join(map(entries, packages))


def pylock(packages, fork):
    def rest(p):
        wheel, sdist = (
            f'{{ url = "{f.url}", size = 100, hashes = {{ sha256 = "{f.sha256}" }} }}'
            for f in files_of(p.name, p.version)
        )
        return f"{optional('marker', p.marker)}sdist = {sdist}\nwheels = {array([wheel])}\n"

    git = entry(Package("fork", "1"), f'vcs = {{ type = "git", url = "{fork}", commit-id = "abc" }}\n', "packages")
    return (
        'lock-version = "1.0"\ncreated-by = "uv"\n\n' + git + "".join(entry(p, rest(p), "packages") for p in packages)
    )


def pipfile(packages, fork):
    def section(is_dev):
        return {
            p.name: {"hashes": hashes(p), **({"markers": p.marker} if p.marker else {}), "version": f"=={p.version}"}
            for p in packages
            if p.is_dev == is_dev
        }

    default = {"fork": {"git": fork, "ref": "abc"}} | section(False)
    return json.dumps({"_meta": {"pipfile-spec": 6}, "default": default, "develop": section(True)}, indent=4) + "\n"


WRITERS = [requirements, hashed, pip_list, conda_list, conda_list_export, conda_env]
WRITERS += [uv, poetry, poetry_of_2021, pdm, pylock, pipfile]
