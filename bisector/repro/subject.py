"""Which package a repro is about, and between which releases, where the user did not say."""

from collections.abc import Callable, Collection, Sequence

from packaging.requirements import Requirement
from packaging.version import Version

from bisector.commits import is_git_end
from bisector.errors import InputError
from bisector.locks.requirements import exact_version
from bisector.repro.bundle import Role, Statement
from bisector.repro.needs import TORCH_COMPANIONS
from bisector.spec import Options

_OTHER_LIGHTNING = {"lightning": "pytorch-lightning", "pytorch-lightning": "lightning"}
# Used by most scripts and seldom what they are about.
_BYSTANDERS = {"numpy", "matplotlib", "tqdm", "pytest", "pillow", "pyyaml", *TORCH_COMPANIONS}
_BUILT_ON = {
    "scikit-learn": ("scipy", "numpy"),
    "statsmodels": ("scipy", "pandas", "numpy"),
    **dict.fromkeys(("pandas", "scipy"), ("numpy",)),
    **dict.fromkeys(("torchmetrics", "transformers", "accelerate"), ("torch",)),
}
_MOST_LOOKED_UP = 40
Versions = Callable[[str], Collection[Version]]


def package(
    options: Options,
    imported: set[str],
    declared: Sequence[Requirement],
    stated: Sequence[Statement],
    versions: Versions,
    notices: list[str],
) -> str:
    other = _OTHER_LIGHTNING.get(options.package or "")
    if other and other in imported and options.package not in imported:
        notices.append(
            f"The repro imports {other}, which has its own releases, so {other} is bisected, not {options.package}."
        )
        return other
    if options.package:
        return options.package
    given = [Requirement(line) for line in options.requirements]
    pinned = {line.name for line in given if line.specifier}
    named = {line.name for line in (*declared, *given)} - pinned
    candidates, reason = imported - pinned or named, "the imports"
    if ends := [Version(end) for end in (options.good, options.bad) if end and not is_git_end(end)]:
        # Lightning runs on torch, which a script need not import itself.
        beneath = {"torch"} - pinned if imported & _OTHER_LIGHTNING.keys() else set()
        # Whoever pins a package may be asking about what it is built on.
        beneath |= {name for top in pinned for name in _BUILT_ON.get(top, ())} - pinned
        for pool in (imported - pinned, named | beneath):
            if having := {name for name in sorted(pool)[:_MOST_LOOKED_UP] if set(ends) <= set(versions(name))}:
                reason = "which package has those versions" if having != candidates else reason
                candidates = having
                break
    if blamed := _blamed(stated, candidates, versions):
        candidates, reason = blamed, "the report's text"
    likely = candidates - _BYSTANDERS or candidates
    likely = likely - {line.name for line in declared if exact_version(line)} - {"pytest"} or likely
    chosen = likely & _OTHER_LIGHTNING.keys() or likely
    if len(chosen) != 1:
        found = f"It could be {', '.join(sorted(chosen))}." if chosen else "It imports no package that I know."
        raise InputError(f"Say which package to bisect with --package. {found}", "package")
    rivals = sorted(candidates - chosen) if ends else []
    also = f", such as {' or '.join(rivals[:3])}" if rivals else ""
    notices.append(f"Bisecting {min(chosen)}, going by {reason}; --package picks another{also}.")
    return min(chosen)


def _blamed(stated: Sequence[Statement], candidates: set[str], versions: Versions) -> set[str]:
    """Those of which the report says that some version works."""
    if not any(statement.role == "good" for statement in stated):
        return set()
    return {name for name in candidates if _said(stated, name, "good", versions(name))}


def _said(stated: Sequence[Statement], package: str, role: Role, released: Collection[Version]) -> set[Version]:
    # People write "Lightning" for both of its packages.
    names = (None, package, _OTHER_LIGHTNING.get(package))
    said = {Version(each.version) for each in stated if each.role == role and each.package in names}
    return {version for version in released if version in said}


def _believed(stated: Sequence[Statement], package: str, released: Collection[Version]) -> Sequence[Statement]:
    """A comment may be as old as the code around it, so it yields to the version on which the text has the bug."""
    text, comments = ([each for each in stated if each.in_comment is kind] for kind in (False, True))
    failing = _said(text, package, "bad", released) or _said(text, package, "installed", released)
    failing -= _said(text, package, "good", released)
    # With "works on 1.4, fails on 1.5" in a comment and 1.4 installed, the reporter has gone back.
    if _said(comments, package, "bad", released):
        failing -= _said(comments, package, "good", released)
    if not failing:
        return stated
    return [*text, *(each for each in comments if each.role == "good" and Version(each.version) not in failing)]


def ends(
    options: Options, package: str, stated: Sequence[Statement], released: Collection[Version], notices: list[str]
) -> tuple[str | None, str | None]:
    """(good, bad) as typed, or else as the report states them."""
    good, bad = options.good, options.bad
    if not stated:
        return good, bad
    stated = _believed(stated, package, released)
    goods, bads = (_said(stated, package, role, released) for role in ("good", "bad"))
    goods, bads = goods - bads, bads - goods
    taken = []
    if bad is None:
        # What the reporter has installed is what shows the bug, unless they have gone back to a good release.
        bads = (bads or _said(stated, package, "installed", released) - goods) - {Version(good or "0")}
        if bads := {version for version in bads if good is None or version > Version(good)}:
            bad = str(max(bads))
            taken.append(f"--bad {bad}")
    if good is None and (goods := goods - {Version(bad or "0")}):
        older = {version for version in goods if bad is None or version < Version(bad)}
        good = str(max(older) if older else min(goods))
        taken.insert(0, f"--good {good}")
    if taken:
        notices.append(f"Took {' and '.join(taken)} from the report's text. Pass your own to change that.")
    return good, bad
