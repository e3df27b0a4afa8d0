"""What a repro needs installed beside the package under test, and what its project holds still."""

import re
from collections.abc import Iterable, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from bisector.errors import InputError
from bisector.locks import reading
from bisector.locks.lock import Format, Lock, Pin, Reason
from bisector.locks.markers import allows
from bisector.locks.requirements import exact_version
from bisector.repro import commands, declared, source
from bisector.repro.bundle import Repro
from bisector.repro.imports import package_of
from bisector.repro.project import Project
from bisector.spec import Options, ProjectFacts

TORCH_COMPANIONS = ("torchvision", "torchaudio", "torchtext")
# `pip freeze` writes no markers.
_NOT_FOR_LINUX = {"pywin32", "pypiwin32", "pywinpty", "windows-curses", "tensorflow-intel", "tensorflow-metal"}
_CUDA_PARTS = r"nvidia-(cublas|cuda|cudnn|cufft|cufile|curand|cusolver|cusparse|nccl|nvjitlink|nvshmem|nvtx).*"
_MOST_LISTED = 5


def declared_by(repro: Repro, project: Project, options: Options, notices: list[str]) -> list[Requirement]:
    """With the extras that were asked for, and under pytest those for testing."""
    groups: list[str] = [canonicalize_name(name) for name in options.extra]
    # The build may tell of more.
    if not project.needs_build and (unknown := [name for name in groups if name not in project.groups]):
        has = f"It has {', '.join(sorted(project.groups))}." if project.groups else "It has none."
        raise InputError(f"{repro.name} has no extra or dependency group named {unknown[0]}. {has}", "extra")
    if commands.runs_pytest(repro.command) and project.test_groups:
        groups += project.test_groups
        notices.append(f"Installing the project's `{'`, `'.join(project.test_groups)}` requirements, for pytest.")
    for name in project.broken_groups.keys() & groups:
        cause = project.broken_groups[name]
        raise InputError(f"The dependency group {name} cannot be read: {cause}. Mend pyproject.toml.", "repro")
    lines, ignored = declared.parse(project.expanded(line for name in groups for line in project.groups.get(name, [])))
    notices += ignored
    return [Requirement(line) for line in dict.fromkeys([*repro.requirements, *lines])]


def project_lock(files: Mapping[str, bytes], options: Options, notices: list[str]) -> Lock | None:
    """The lock to hold, if there is one and no other way was asked for. A full `pip freeze` is one too."""
    if options.dependencies not in (None, "locked"):
        return None
    name = next((name for name in declared.LOCK_FILES if name in files), None)
    if name:
        try:
            lock = reading.read(
                source.decode(files[name], name), name, lambda path: declared.text_of(files, path) or None
            )
        except InputError as error:
            raise InputError(f"{error} Mend it, or pass --dependencies dated.", "dependencies") from None
    else:
        name, lines = "requirements.txt", declared.parse(declared.in_file(files, "requirements.txt"))[0]
        exact = [line for line in lines if exact_version(Requirement(line))]
        if not exact and options.dependencies is None:
            return None
        if not exact:
            kinds = ", ".join(declared.LOCK_FILES)
            raise InputError(f"--dependencies locked needs a project with {kinds} or a pinned {name}.", "dependencies")
        if len(exact) < len(lines) and options.dependencies is None:
            return None
        lock = reading.read("\n".join(exact), name)
    notices.append(f"Dependencies keep their versions from {name}; --dependencies dated takes each release's day's.")
    if lost := [str(entry) for entry in lock.skipped if entry.reason not in (Reason.OTHER_PLATFORM, Reason.OPTION)]:
        more = f"; and {len(lost) - _MOST_LISTED} more" if len(lost) > _MOST_LISTED else ""
        notices.append(f"Not installed from {name}: {'; '.join(lost[:_MOST_LISTED])}{more}.")
    return lock


def under_lock(lines: Sequence[Requirement], lock: Lock, package: str, notices: list[str]) -> list[Requirement]:
    """The lock takes over from the project's own limits, so that a release can move what it must.

    Where the project declares nothing, the lock also says what to install.
    """
    names = {pin.name for pin in lock.pins}
    left_out = names & _NOT_FOR_LINUX
    if not any(line.name in names and line.name != "pytest" for line in lines):
        lines = [*lines, *(_named(pin) for pin in lock.pins if not pin.optional)]
    if foreign := sorted(line.name for line in lines if line.name in left_out and not line.marker):
        notices.append(f"Left out {', '.join(foreign)}, which Linux has no use for.")
    # torch brings the parts of CUDA that its build needs, and a CPU build needs none.
    if "torch" in names and lock.format is Format.REQUIREMENTS:
        left_out |= {name for name in names if re.fullmatch(_CUDA_PARTS, name)}

    def is_locked(line: Requirement) -> bool:
        return any(pin.name == line.name and line.specifier.contains(pin.version, True) for pin in lock.pins)

    kept = [line for line in lines if line.name not in left_out]
    return [_unpinned(line) if line.name != package and is_locked(line) else line for line in kept]


def _named(pin: Pin) -> Requirement:
    machines = " or ".join(f"platform_machine == '{machine}'" for machine in pin.machines)
    return Requirement(f"{pin.name} ; {machines}" if machines else pin.name)


def unpinned(lines: Iterable[Requirement]) -> list[Requirement]:
    return [_unpinned(line) for line in lines]


def _unpinned(line: Requirement) -> Requirement:
    copy = Requirement(str(line))
    copy.specifier = SpecifierSet()
    return copy


def requirements(
    package: str, options: Options, own: Iterable[Requirement], modules: set[str], notices: list[str]
) -> list[str]:
    """--with overrides what the repro declares, which overrides what it imports."""
    lines = [Requirement(line) for line in options.requirements]
    if any(line.name == package and line.specifier for line in lines):
        raise InputError(f"--with cannot pin {package}, the package under test. Use --good and --bad.", "with")
    overridden = {line.name for line in lines}
    for line in own:
        if line.name in overridden:
            continue
        if line.specifier and (line.name == package or (package == "torch" and line.name in TORCH_COMPANIONS)):
            notices.append(f"Ignored the pin {line}, since {package} is under test.")
            line = _unpinned(line)
        lines.append(line)
    lines = [line for line in lines if line.name != package or line.extras]
    named = {package, *(line.name for line in lines)}
    for module in sorted(modules):
        top, provider = module.partition(".")[0], package_of(module)
        if provider is None and top.lower().replace("_", "-") not in named and not lines:
            notices.append(f"If {package} does not bring `{top}`, add the package that provides it with --with NAME.")
        elif provider and provider not in named and not (top == "cv2" and any("opencv" in name for name in named)):
            named.add(provider)
    return sorted({*map(str, lines), *(named - {package} - {line.name for line in lines})})


def facts(
    repro: Repro, project: Project, lock: Lock | None, package: str, options: Options, notices: list[str]
) -> ProjectFacts:
    code = source.decode_python(repro.files[repro.entry], repro.entry) if repro.entry else ""
    stated = [project.requires_python, declared.inline(code).requires_python, lock.requires_python if lock else ""]
    requires_python = str(SpecifierSet(",".join(stated)))
    if options.python and not allows(requires_python, options.python):
        notices.append(f"{repro.name} asks for Python {requires_python}, and runs on {options.python} as you said.")
    python = declared.chosen_python(repro.files) or (lock.python if lock else None)
    free = {package, *(line.name for line in map(Requirement, options.requirements) if line.specifier)}
    free |= set(TORCH_COMPANIONS) if package == "torch" else set()
    is_project = len(repro.files) > 1
    reads_metadata = is_project and any(
        re.search(rb"importlib[._]metadata|importlib import metadata|pkg_resources", repro.files[path])
        for path in repro.files
        if path.endswith(".py")
    )
    return ProjectFacts(
        requires_python,
        python if lock else None,
        tuple(pin for pin in lock.pins if pin.name not in free) if lock else (),
        tuple(project.roots) if is_project else (),
        installs=project.needs_build or bool(project.name and (project.entry_points or reads_metadata)),
    )
