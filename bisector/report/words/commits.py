"""The commit at fault, as every report says it."""

from collections.abc import Sequence

from bisector.commits import CulpritCommit, Pick, short

_MOST_LISTED = 4


def sentence(commit: CulpritCommit) -> str:
    hashes = [short(sha) for sha in commit.suspects]
    by_blame = commit.evidence == "blame"
    if len(hashes) > 1:
        which = ", ".join(hashes) if len(hashes) <= _MOST_LISTED else f"from {hashes[0]} to {hashes[-1]}"
        opening = "By blame, not by a run, it" if by_blame else "It"
        return f"{opening} is among {len(hashes)} commits: {which}."
    opening = "By blame, not by a run, the" if by_blame else "The"
    if commit.picks:
        return f'{opening} commit is {hashes[0]} of {commit.date[:10]}, "{commit.subject}". {_squashed(commit.picks)}'
    number = f", from pull request {commit.pull_request}" if commit.pull_request else ""
    picked = f" (picked from {short(commit.picked_from)})" if commit.picked_from else ""
    return f'{opening} commit is {hashes[0]}{picked} of {commit.date[:10]}, "{commit.subject}"{number}.'


def _squashed(picks: Sequence[Pick]) -> str:
    if len(picks) == 1:
        subject = f', "{picks[0].subject}"' if picks[0].subject else ""
        return f"It squashes several changes, and by blame the lines are those of {short(picks[0].sha)}{subject}."
    changes = ", ".join(f"#{pick.pull_request}" if pick.pull_request else short(pick.sha) for pick in picks)
    return f"It squashes {len(picks)} changes, and which of them is not known: {changes}."


def links(commit: CulpritCommit) -> list[tuple[str, str]]:
    """(label, address). A range has none, since they would read as a name."""
    if len(commit.suspects) > 1:
        return []
    pairs = (
        (f"Commit {short(commit.sha)}", commit.url),
        (f"Pull request {commit.pull_request}", commit.pull_request_url),
    )
    return [(label, url) for label, url in pairs if url]
