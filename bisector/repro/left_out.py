"""Telling the user what was left out of a project."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pathspec import GitIgnoreSpec

from bisector.errors import InputError
from bisector.repro.bundle import Repro
from bisector.repro.files import Files
from bisector.repro.selection import LeftOutPath, Why
from bisector.spec import Options

_REASONS: dict[Why, str] = {
    "ignored": "large, and ignored by git",
    "checkpoints": "checkpoints",
    "tracker": "a tracker's files",
    "excluded": "by --exclude",
}
_MOST_LISTED, _MOST_KEPT = 10, 200


def without_excluded(repro: Repro, options: Options) -> Repro:
    """For a repro that was stored before --exclude was given."""
    if not options.exclude:
        return repro
    excluded = set(GitIgnoreSpec.from_lines(options.exclude).match_files(repro.files))
    if repro.entry in excluded:
        raise InputError(f"--exclude matches {repro.entry}, which is the script to run.", "exclude")
    if not excluded:
        return repro
    files = Files()
    for path in (path for path in repro.files if path not in excluded):
        files.add(path, repro.files[path])
    return replace(
        repro, files=files, left_out=(*repro.left_out, *(LeftOutPath(p, "excluded") for p in sorted(excluded)))
    )


def _is_given_as_data(one: LeftOutPath, options: Options) -> bool:
    return any(entry.partition("=")[0] == one.path for entry in options.data)


def unreadable(repro: Repro, options: Options) -> dict[str, bool]:
    """Whether the code names each. What it is likeliest to read comes first."""
    missing = (one for one in repro.left_out if not _is_given_as_data(one, options))
    ordered = sorted(missing, key=lambda one: (not one.is_named, list(_REASONS).index(one.why)))
    return {one.path: one.is_named for one in ordered[:_MOST_KEPT]}


def notices(repro: Repro, options: Options) -> list[str]:
    data = [one.path for one in repro.left_out if _is_given_as_data(one, options)]
    said = [sentence(one for one in repro.left_out if one.path not in data)]
    if data:
        said.append(f"Too large to copy, so read in place and not writable: {_listed(data)}.")
    if options.exclude and not any(one.why == "excluded" for one in repro.left_out):
        said.append("--exclude matched no file. Its patterns are those of a .gitignore in the project's folder.")
    return list(filter(None, said))


def sentence(left_out: Iterable[LeftOutPath]) -> str:
    """Empty if nothing was."""
    every = list(left_out)
    by_reason = {reason: [one.path for one in every if one.why == why] for why, reason in _REASONS.items()}
    parts = [f"{_listed(paths)} ({reason})" for reason, paths in by_reason.items() if paths]
    return f"Left out: {'; '.join(parts)}. If the repro reads any of it, pass that with --data." if parts else ""


def _listed(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - _MOST_LISTED:,} more" if len(paths) > _MOST_LISTED else ""
    return ", ".join(paths[:_MOST_LISTED]) + more
