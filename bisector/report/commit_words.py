"""The commit at fault, as every report says it."""

from bisector.commits import CulpritCommit, short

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
        changes = ", ".join(f"#{pick.pull_request}" if pick.pull_request else short(pick.sha) for pick in commit.picks)
        squashed = f"It squashes {len(commit.picks)} changes, and which of them is not known: {changes}."
        return f'{opening} commit is {hashes[0]} of {commit.date[:10]}, "{commit.subject}". {squashed}'
    number = f", from pull request {commit.pull_request}" if commit.pull_request else ""
    picked = f" (picked from {short(commit.picked_from)})" if commit.picked_from else ""
    return f'{opening} commit is {hashes[0]}{picked} of {commit.date[:10]}, "{commit.subject}"{number}.'


def links(commit: CulpritCommit) -> list[tuple[str, str]]:
    """(label, address). A range has none, since they would read as a name."""
    if len(commit.suspects) > 1:
        return []
    pairs = (
        (f"Commit {short(commit.sha)}", commit.url),
        (f"Pull request {commit.pull_request}", commit.pull_request_url),
    )
    return [(label, url) for label, url in pairs if url]
