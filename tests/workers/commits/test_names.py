"""Tags, refs, repositories and pull requests, as people write them."""

import pytest

from bisector.errors import InputError
from bisector.index import repositories
from bisector.spec import Options, parse
from workers.commits.tags import tags_of


@pytest.mark.parametrize(
    "tag",
    [
        "1.2.0",
        "v1.2",
        "V1.2.0",
        "my-lib-1.2.0",
        "my_lib/v1.2.0",
        "my-lib==1.2.0",
        "rel_1_2_0",
        "release/1.2.0",
        "v.1.2.0",
    ],
)
def test_tags_are_spelled_in_many_ways(tag):
    others = ["v1.2.0rc1", "v1.2.0-rc1", "v11.2.0", "0.1.2.0", "v1.2.0.1", "other/1.2.0", "ciflow/trunk/120", "v3-1-2"]
    assert tags_of("my-lib", "1.2.0", [*others, tag], strict=True) == [tag]
    assert tags_of("my-lib", "1.2.0.post1", [*others, tag]) == [tag, "other/1.2.0"]


@pytest.mark.parametrize(
    ("subject", "body", "number"),
    [
        ("Fix #12 in the loop (#34)", "", 34),
        ('Revert "Speed up (#12)" (#34)', "", 34),
        ('Revert "Speed up (#12)"', "", None),
        ("Speed up", "Fixes #12\nPull Request resolved: https://example.org/a/b/pull/34\nApproved by: x", 34),
        ("Merge branch 'x' into 'main'", "See merge request a/b!34", 34),
        ("Fix #12", "", None),
    ],
)
def test_a_pull_request_is_told_from_an_issue(subject, body, number):
    assert repositories.pull_request(subject, body) == number


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"bad": "main"}, "git:main"),
        ({"bad": "git:--output=x"}, "not a branch"),
        ({"bad": "git:a..b"}, "not a branch"),
        ({"repository": "--upload-pack=x/y"}, "owner/name"),
        ({"repository": "ext::sh -c x"}, "owner/name"),
        ({"repository": "https://me:secret@example.org/a/b"}, "credential helper"),
    ],
)
def test_bad_ends_and_repositories_are_refused_with_a_hint(options, hint):
    with pytest.raises(InputError, match=hint):
        parse(Options, options)
