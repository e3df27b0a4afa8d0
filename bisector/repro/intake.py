"""From a repro and what the user said to a full question, checked against the index."""

from collections.abc import Collection
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from bisector import releases
from bisector.commits import is_git_end
from bisector.errors import InputError
from bisector.index.client import Index, torch_index
from bisector.locks.ends import read_ends
from bisector.releases import Release
from bisector.repro import left_out, needs, project, subject
from bisector.repro.bundle import Repro
from bisector.repro.code_digest import code_digest
from bisector.repro.imports import PACKAGES, find_imports, package_of
from bisector.settings import Settings
from bisector.spec import BAD_LOCK, GOOD_LOCK, LOCKS, Options, Spec, parse

_FIRST_UNIFIED_LIGHTNING = Version("1.8.0.dev0")
_NIGHTLIES = "--nightly bisects the CPU nightlies of torch only."


@dataclass(frozen=True)
class Question:
    spec: Spec
    repro: Repro
    releases: list[Release]
    notices: tuple[str, ...] = ()


def ask(
    repro: Repro, options: Options, settings: Settings, index: Index, max_age: float = 0, *, watching: bool = False
) -> Question:
    """A watch needs no bad end, and its good one may be the latest release."""
    if options.has_git_end and (watching or options.nightly):
        raise InputError("Watches and --nightly follow releases, so they take no git: end.", "bad")
    repro = left_out.without_excluded(repro, options)
    imports = find_imports(repro)
    imported = {package for module in imports.required | imports.optional if (package := package_of(module))}
    notices = [*repro.notices, *left_out.notices(repro, options)]
    described = project.read(repro.files) if len(repro.files) > 1 else project.Project()
    declared = needs.declared_by(repro, described, options, notices)
    modules = sorted(imports.required | imports.optional)[:100]
    if options.good_lock is not None or options.bad_lock is not None:
        _check_options_for_locks(options, watching)
        ends = read_ends(options, notices)
        texts = {ends[f"{role}_lock"] for role in ("good", "bad")} | {*ends["bad_lock_includes"].values()}
        between_locks = {
            "package": LOCKS,
            "good": GOOD_LOCK,
            "bad": BAD_LOCK,
            **ends,
            "code_digest": code_digest(repro, texts),
            "requirements": needs.requirements(LOCKS, options, needs.unpinned(declared), imports.required, []),
            "typed_requirements": options.requirements,
            "dependencies": "locked",
            "imports": modules,
            "project": needs.facts(repro, described, None, LOCKS, options, notices),
            "left_out": left_out.unreadable(repro, options),
        }
        spec = parse(Spec, options.model_dump() | between_locks)
        return Question(spec, repro, [Release(GOOD_LOCK), Release(BAD_LOCK)], tuple(dict.fromkeys(notices)))
    lock = needs.project_lock(repro.files, options, notices)
    source = _nightly_index(options, settings) if options.nightly else index

    def versions(name: str) -> Collection[Version]:
        return source.files(name, max_age).keys()

    package = subject.package(options, imported, declared, repro.stated, versions, notices)
    if options.nightly and package != "torch":
        raise InputError(_NIGHTLIES, "nightly")
    if package == canonicalize_name(described.name):
        raise InputError(
            f"{repro.name} is the source of {package} itself, which would hide each release. Copy the repro out.",
            "repro",
        )
    own = needs.under_lock(declared, lock, package, notices) if lock else declared
    requirements = needs.requirements(package, options, own, imports.required, notices)

    history = source.releases(package, PACKAGES.values(), max_age)
    pre = options.pre or options.nightly
    released = {Version(release.version) for release in history}
    good, bad = subject.ends(
        options, package, () if watching or options.has_git_end else repro.stated, released, notices
    )
    try:
        good = _end(package, history, good, "good") if good else None
        bad = _end(package, history, bad, "bad") if bad else releases.latest(history, pre).version
    except InputError as error:
        unknown = sorted({module.partition(".")[0] for module in imports.required if not package_of(module)})
        such_as = f", such as the one that provides {' or '.join(unknown[:3])}" if unknown else ""
        guessed = "" if options.package else f" {package} was a guess; name another with --package{such_as}."
        raise InputError(f"{error}{guessed}", error.field) from None
    open_ended = watching and options.bad is None
    bad = good if good and open_ended else bad
    if good == bad and not open_ended:
        raise InputError(f"--good and --bad are both {bad}. Give two different releases.", "bad")
    # A node places a commit among the releases, once it has read the repository.
    chosen = history if options.has_git_end else releases.between(history, good, bad, pre)
    if package == "lightning":
        chosen = [release for release in chosen if Version(release.version) >= _FIRST_UNIFIED_LIGHTNING]
    if len(chosen) < 2 and not open_ended and not options.has_git_end:
        raise InputError(f"{package} has no release before {bad} to compare it with.", "bad")

    if options.dependencies != "latest" and any(release.uploaded is None for release in chosen):
        notices.append(
            f"The index gives no upload times for {package}, so its old releases get today's dependencies. They may "
            "not run with those, and a cause in a dependency cannot be seen. Set BISECTOR_INDEX_URL to an index that "
            "has upload times, or pin dependencies with --with."
        )

    filled = {
        "package": package,
        "good": good,
        "bad": bad,
        "requirements": requirements,
        "typed_requirements": options.requirements,
        "dependencies": "locked" if lock else options.dependencies or "dated",
        "imports": modules,
        "project": needs.facts(repro, described, lock, package, options, notices),
        "left_out": left_out.unreadable(repro, options),
    }
    return Question(parse(Spec, options.model_dump() | filled), repro, chosen, tuple(dict.fromkeys(notices)))


def _check_options_for_locks(options: Options, watching: bool) -> None:
    if watching:
        raise InputError("A watch follows the releases of one package, not two locks.", "good_lock")
    if options.good or options.bad:
        raise InputError("One end is a lock, so the other has to be a lock too.", "good" if options.good else "bad")
    refused = {"package": options.package, "nightly": options.nightly, "all": options.all}
    for name in (name for name, given in refused.items() if given):
        raise InputError(f"Between two locks, Bisector finds the package itself. Leave out --{name}.", name)


def _end(package: str, history: list[Release], typed: str, field: str) -> str:
    if is_git_end(typed):
        return typed
    if package == "lightning" and Version(typed) < _FIRST_UNIFIED_LIGHTNING:
        raise InputError(
            f"{typed} belongs to the history of pytorch-lightning; `import lightning` works from 1.8.0 on. "
            "To bisect older releases, import pytorch_lightning and pass --package pytorch-lightning.",
            field,
        )
    return releases.find(package, history, typed, field).version


def _nightly_index(options: Options, settings: Settings) -> Index:
    if options.package not in (None, "torch") or options.device != "cpu":
        raise InputError(_NIGHTLIES, "nightly")
    if settings.torch_index_url in (None, "off"):
        raise InputError(
            "--nightly needs BISECTOR_TORCH_INDEX_URL set to the root of PyTorch's wheel index.", "nightly"
        )
    return torch_index(settings, "nightly/cpu")
