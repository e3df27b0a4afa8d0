"""A patch release that is one commit with many pull requests."""

import pytest

from bisector.index import repositories
from tests.rig.bisecting import bisect, commit_only


def squashed(lib, *, with_trailers, only_on_main=None):
    """Gives the commit at fault, and the release's own."""
    lib.release("1.0")
    picked = [lib.commit("Fix a typo (#7)", {f"{lib.name}/typo.py": ""})]
    lib.commit("Tidy", only_on_main)
    picked += [lib.change("Double the rate (#8)", rate=2), lib.commit("Add more (#9)", {f"{lib.name}/more.py": ""})]
    lib.git("switch", "-c", "stable", "v1.0")
    lib.git("cherry-pick", "--no-commit", *picked)
    trailer = "\n\n(cherry picked from commit {})" if with_trailers else ""
    parts = [f"* {lib.git('log', '-1', '--format=%s', sha)}\n\n* fix lint{trailer.format(sha)}" for sha in picked]
    release = lib.commit("\n\n".join(["Weekly patch release (#10)", *parts]))
    lib.release("1.1")
    return picked[1], release


@pytest.mark.parametrize("with_trailers", [False, True])
def test_the_search_goes_on_among_the_commits_that_it_names(machine, history, with_trailers):
    lib = history(f"weekly{int(with_trailers)}")
    culprit, release = squashed(lib, with_trailers=with_trailers)
    found = bisect(machine, lib, bad="1.1")
    commit = found.culprit.commit
    assert (commit.suspects, commit.pull_request, commit.picked_from) == ((culprit,), 8, "")
    assert f"It came with {release[:10]}" in found.explanation and "+    return 2" in found.culprit.patch


def test_the_lines_tell_which_it_is_if_the_main_branch_does_not_run(machine, history):
    lib = history("weeklybroken")
    culprit, release = squashed(lib, with_trailers=False, only_on_main={"weeklybroken/__init__.py": "import not_there"})
    found = bisect(machine, lib, bad="1.1")
    commit = found.culprit.commit
    assert (commit.sha, commit.pull_request, commit.picked_from) == (release, 8, culprit)
    assert f'by blame the lines are those of {culprit[:10]}, "Double the rate (#8)"' in found.message


def test_they_are_listed_if_they_cannot_be_found(machine, history):
    lib = history("weeklyalone")
    _, release = squashed(lib, with_trailers=True)
    lib.git("branch", "-D", "main")
    found = commit_only(machine, lib, bad="1.1")
    commit = found.culprit.commit
    assert (commit.sha, commit.pull_request, commit.picked_from) == (release, None, "")
    assert [pick.pull_request for pick in commit.picks] == [7, 8, 9] and "#7, #8, #9" in found.message


def test_a_pull_request_that_mentions_earlier_ones_is_no_squash_of_them(machine, history):
    lib = history("rebased")
    lib.commit("One (#1)")
    lib.commit("Two (#2)")
    lib.release("1.0")
    lib.change("Double the rate (#3)\n\n* One (#1)\n* Two (#2)", rate=2)
    lib.release("2.0")
    commit = commit_only(machine, lib).culprit.commit
    assert (commit.pull_request, commit.picks) == (3, ())


def test_trailers_with_no_numbers_are_several_changes_too():
    body = "(cherry picked from commit aaaaaaa)\n\n* More\n\n(cherry picked from commit bbbbbbb)\n"
    assert [pick.sha for pick in repositories.picks(body)] == ["aaaaaaa", "bbbbbbb"]
    assert repositories.picked_from(body) == ""
    assert repositories.picked_from(body.replace("* More", "")) == "aaaaaaa"
