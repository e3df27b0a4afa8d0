"""What a project says of itself in pyproject.toml, setup.cfg, setup.py and requirements files. None of it is run."""

import ast
import configparser
import contextlib
import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import Any

from packaging.dependency_groups import DependencyGroupResolver
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from bisector.errors import InputError
from bisector.locks.markers import from_poetry, python_range
from bisector.repro import declared, source

ROOT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "requirements.txt")
# Unless they are given hooks, these only copy files.
_COPYING_BACKENDS = ("setuptools", "hatchling", "flit_core", "poetry", "pdm", "uv_build")
_GROUP_FILE = re.compile(r"requirements[-_./](\w+)\.txt|(\w+)[-_]requirements\.txt")
TEST_GROUPS = ("test", "tests", "testing")
_MOST_MEMBERS = 50
Files = Mapping[str, bytes]


@dataclass
class Project:
    """`groups` holds extras and dependency groups alike. `entry_points` maps a group to names and their targets.

    `roots` are the folders that it imports from, and `elsewhere` says where its dependencies off the index lie.
    With `needs_build`, only its own build tool can tell all of this.
    """

    name: str = ""
    version: str = ""
    requires_python: str = ""
    dependencies: list[str] = field(default_factory=list)
    groups: dict[str, list[str]] = field(default_factory=dict)
    entry_points: dict[str, dict[str, str]] = field(default_factory=dict)
    roots: list[str] = field(default_factory=lambda: ["."])
    elsewhere: dict[str, str] = field(default_factory=dict)
    needs_build: bool = False
    # Of a workspace whose root is no project itself: patterns for the folders of its members, which uv installs all.
    members: list[str] = field(default_factory=list)
    # Why each of these cannot be read. That matters only once it is asked for.
    broken_groups: dict[str, str] = field(default_factory=dict)

    @property
    def scripts(self) -> dict[str, str]:
        return self.entry_points.get("gui_scripts", {}) | self.entry_points.get("console_scripts", {})

    @property
    def test_groups(self) -> list[str]:
        return [name for name in TEST_GROUPS if name in self.groups] or [*self.groups.keys() & {"dev"}]

    def add_group(self, name: str, lines: Iterable[str]) -> None:
        self.groups.setdefault(canonicalize_name(name), []).extend(map(str, lines))

    def expanded(self, lines: Iterable[str]) -> list[str]:
        """With each mention of the project itself, such as `mine[plots]`, replaced by those groups."""
        pending, found = list(lines), []
        seen: set[str] = set()
        for line in pending:
            with contextlib.suppress(InvalidRequirement):
                wanted = Requirement(re.sub(r"^(-e\s*)?\.(?=\[)", self.name or "_", line))
                if self.name and canonicalize_name(wanted.name) == canonicalize_name(self.name):
                    names = {canonicalize_name(extra) for extra in wanted.extras} - seen
                    seen |= names
                    pending += [each for name in sorted(names) for each in self.groups.get(name, [])]
                    continue
            found.append(line)
        return found


def read(files: Files) -> Project:
    """With the members of its workspace, and other projects inside it that it depends on."""
    project = _read_one(files)
    has_members = project.elsewhere or project.members
    inner = [posixpath.dirname(path) for path in files if path.endswith("/pyproject.toml")] if has_members else []
    members = {}
    for folder in inner[:_MOST_MEMBERS]:
        with contextlib.suppress(InputError):
            member = _read_one(
                {path[len(folder) + 1 :]: files[path] for path in files if path.startswith(f"{folder}/")}
            )
            members[canonicalize_name(member.name)] = folder, member
    for name, (folder, _) in members.items():
        if any(fnmatch(folder, posixpath.normpath(pattern)) for pattern in project.members):
            project.dependencies.append(name)
            project.elsewhere[name] = "workspace"
    for lines in (project.dependencies, *project.groups.values()):
        pending, lines[:], seen = list(lines), [], set()
        for line in pending:
            name = canonicalize_name(re.split(r"[^\w.-]", line, maxsplit=1)[0])
            if name not in project.elsewhere:
                lines.append(line)
            elif name not in members:
                # The index's package of that name may be a stranger's.
                lines.append(f"{name} @ {project.elsewhere[name]}")
            elif name not in seen:
                seen.add(name)
                folder, member = members[name]
                pending += member.dependencies
                project.elsewhere |= member.elsewhere
                project.roots += [posixpath.normpath(f"{folder}/{root}") for root in member.roots]
    project.roots = list(dict.fromkeys(project.roots))
    return project


def _read_one(files: Files) -> Project:
    project = Project(dependencies=declared.in_file(files, "requirements.txt"))
    for path in files:
        if named := _GROUP_FILE.fullmatch(path):
            # Such a file is read only in case it is asked for.
            with contextlib.suppress(InputError):
                project.add_group(named[1] or named[2], declared.in_file(files, path))
    for name, reader in (("setup.cfg", _setup_cfg), ("setup.py", _setup_py), ("pyproject.toml", _pyproject)):
        try:
            if name in files:
                reader(project, files)
            project.requires_python = str(python_range(project.requires_python))
        except (configparser.Error, ValueError, AttributeError, TypeError, KeyError, RecursionError) as error:
            raise InputError(f"{name} cannot be read: {error}.", "repro") from None
    roots = dict.fromkeys(posixpath.normpath(root) for root in [*project.roots, "src"])
    project.roots = [root for root in roots if root == "." or any(path.startswith(f"{root}/") for path in files)]
    return project


def _lines(value: str | Iterable[str]) -> list[str]:
    lines = value.splitlines() if isinstance(value, str) else value
    return [text for line in lines if (text := line.partition("#")[0].strip())]


def _setuptools(project: Project, given: Mapping[str, Any]) -> None:
    """From the keywords of `setup()`."""
    project.name = str(given.get("name", project.name))
    project.requires_python = given.get("python_requires", project.requires_python)
    project.dependencies += _lines(given.get("install_requires", []))
    for name, lines in given.get("extras_require", {}).items():
        project.add_group(name, _lines(lines))
    if "tests_require" in given:
        project.add_group("test", _lines(given["tests_require"]))
    if isinstance(entry_points := given.get("entry_points", {}), dict):
        for group, lines in entry_points.items():
            pairs = (line.partition("=") for line in _lines(lines))
            project.entry_points[group] = {name.strip(): target.strip() for name, _, target in pairs}
    project.roots.append(given.get("package_dir", {}).get("", "."))
    project.needs_build = True


def _setup_cfg(project: Project, files: Files) -> None:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(declared.text_of(files, "setup.cfg"))
    if not parser.has_option("metadata", "name"):
        return
    sections = {name: dict(parser[name]) for name in parser.sections()}
    options = sections.get("options", {})
    given: dict[str, Any] = {"name": sections["metadata"]["name"]}
    given |= {key: options[key] for key in ("python_requires", "install_requires") if key in options}
    if given.get("install_requires", "").startswith("file:"):
        given["install_requires"] = declared.in_file(files, given["install_requires"].removeprefix("file:").strip())
    if folder := re.search(r"(?m)^\s*=\s*(\S+)", options.get("package_dir", "")):
        given["package_dir"] = {"": folder[1]}
    given |= {key: sections.get(f"options.{key}", {}) for key in ("extras_require", "entry_points")}
    _setuptools(project, given)


def _setup_py(project: Project, files: Files) -> None:
    """Only the keywords that are plain values. The build tells the rest."""
    try:
        nodes = list(ast.walk(source.parse(source.decode_python(files["setup.py"], "setup.py"))))
    except (SyntaxError, InputError):
        project.needs_build = True
        return
    calls = [n for n in nodes if isinstance(n, ast.Call) and re.fullmatch(r"([\w.]+\.)?setup", ast.unparse(n.func))]
    if not any(
        isinstance(n, ast.Import | ast.ImportFrom) and re.search("setup|distutils", ast.unparse(n)) for n in nodes
    ):
        return
    values = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}
    given = {}
    for keyword in (keyword for call in calls for keyword in call.keywords):
        value = values.get(keyword.value.id, keyword.value) if isinstance(keyword.value, ast.Name) else keyword.value
        with contextlib.suppress(ValueError, TypeError):
            given[keyword.arg or ""] = ast.literal_eval(value)
    _setuptools(project, given)


def _pyproject(project: Project, files: Files) -> None:
    document = declared.toml(declared.text_of(files, "pyproject.toml"), "pyproject.toml")
    table, tools = document.get("project", {}), document.get("tool", {})
    _poetry(project, tools.get("poetry", {}))
    project.name = str(table.get("name", project.name))
    project.version = str(table.get("version", project.version))
    project.requires_python = table.get("requires-python", project.requires_python)
    project.dependencies += map(str, table.get("dependencies", []))
    for name, lines in table.get("optional-dependencies", {}).items():
        project.add_group(name, lines)
    _dependency_groups(project, document.get("dependency-groups", {}))
    if "dev-dependencies" in tools.get("uv", {}):
        project.add_group("dev", tools["uv"]["dev-dependencies"])
    for name, sources in tools.get("uv", {}).get("sources", {}).items():
        for each in sources if isinstance(sources, list) else [sources]:
            if "index" not in each:
                project.elsewhere[canonicalize_name(name)] = _place(each) or "workspace"
    if not table:
        project.members = list(map(str, tools.get("uv", {}).get("workspace", {}).get("members", [])))
    entry_points = {"console_scripts": table.get("scripts"), "gui_scripts": table.get("gui-scripts")}
    for group, targets in (entry_points | table.get("entry-points", {})).items():
        if targets:
            project.entry_points[group] = {name: str(target) for name, target in targets.items()}

    setuptools, hatch = tools.get("setuptools", {}), tools.get("hatch", {}).get("build", {})
    project.dependencies += [
        line
        for name in _lines(setuptools.get("dynamic", {}).get("dependencies", {}).get("file", []))
        for line in declared.in_file(files, name)
    ]
    project.roots.append(setuptools.get("package-dir", {}).get("", "."))
    if isinstance(setuptools.get("packages"), dict):
        project.roots += setuptools["packages"].get("find", {}).get("where", [])
    wheel = hatch.get("targets", {}).get("wheel", {})
    project.roots += [posixpath.dirname(path.rstrip("/")) for path in wheel.get("packages", [])]
    backend = document.get("build-system", {}).get("build-backend", "setuptools")
    has_hooks = "hooks" in hatch or "hooks" in wheel or "ext-modules" in setuptools
    # With Poetry, `dynamic` only says that the field is in Poetry's own table.
    is_dynamic = bool(table.get("dynamic")) and "poetry" not in tools
    if project.name and (is_dynamic or has_hooks or not backend.startswith(_COPYING_BACKENDS)):
        project.needs_build = True


def _dependency_groups(project: Project, groups: Mapping[str, Any]) -> None:
    for name in groups:
        try:
            project.add_group(name, map(str, DependencyGroupResolver(groups).resolve(name)))
        except ExceptionGroup as errors:
            project.add_group(name, [])
            project.broken_groups[canonicalize_name(name)] = str(errors.exceptions[0]).partition("\n")[0]


def _poetry(project: Project, table: Mapping[str, Any]) -> None:
    project.name, project.version = str(table.get("name", project.name)), str(table.get("version", project.version))
    dependencies = dict(table.get("dependencies", {}))
    project.requires_python = from_poetry(dependencies.pop("python", "")) or project.requires_python
    optional = {
        name: value for name, value in dependencies.items() if isinstance(value, dict) and value.get("optional")
    }
    for name, value in dependencies.items():
        if isinstance(value, dict) and _place(value):
            project.elsewhere[canonicalize_name(name)] = _place(value)
    project.dependencies += _poetry_lines({name: value for name, value in dependencies.items() if name not in optional})
    for extra, names in table.get("extras", {}).items():
        project.add_group(extra, _poetry_lines({name: optional.get(name, "*") for name in names}))
    for name, group in table.get("group", {}).items():
        project.add_group(name, _poetry_lines(group.get("dependencies", {})))
    if "dev-dependencies" in table:
        project.add_group("dev", _poetry_lines(table["dev-dependencies"]))
    if scripts := {name: target for name, target in table.get("scripts", {}).items() if isinstance(target, str)}:
        project.entry_points["console_scripts"] = scripts
    project.entry_points |= table.get("plugins", {})
    project.roots += [package.get("from", ".") for package in table.get("packages", [])]
    if "build" in table:
        project.needs_build = True


def _place(entry: Mapping[str, Any]) -> str:
    return str(entry.get("git") or entry.get("path") or entry.get("url") or "")


def _poetry_lines(dependencies: Mapping[str, Any]) -> list[str]:
    lines = []
    for name, value in dependencies.items():
        for each in value if isinstance(value, list) else [value]:
            entry = {"version": each} if isinstance(each, str) else each
            if place := _place(entry):
                lines.append(f"{name} @ {place}")
                continue
            pythons = python_range(from_poetry(entry.get("python", "")))
            markers = sorted(f"python_version {clause.operator} '{clause.version}'" for clause in pythons)
            markers += [f"({entry['markers']})"] if "markers" in entry else []
            markers += [f"sys_platform == '{entry['platform']}'"] if "platform" in entry else []
            extras = f"[{','.join(entry['extras'])}]" if entry.get("extras") else ""
            line = f"{name}{extras}{from_poetry(entry.get('version', ''))}"
            lines.append(f"{line} ; {' and '.join(markers)}" if markers else line)
    return lines
