"""What is masked in a lock, and what is left as it is."""

import pytest

from bisector.locks.secrets import Masker, masked


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("--extra-index-url https://u:SECRET@a.invalid/simple", "--extra-index-url https://****@a.invalid/simple"),
        ("git+https://me@b.invalid:SECRET@a.invalid/a.git@abc", "git+https://****@a.invalid/a.git@abc"),
        ("git+https://me:p@SECRET@a.invalid/b.git@v1.2", "git+https://****@a.invalid/b.git@v1.2"),
        ("git+https://me:p@SE/CR#ET@a.invalid/b.git@v1.2", "git+https://****@a.invalid/b.git@v1.2"),
        ("https://me:SE/CRET@localhost:8080/simple", "https://****@localhost:8080/simple"),
        ("git+https://SECRET@github.com/Org9/b.git", "git+https://****@github.com/Org9/b.git"),
        ("https://a.invalid/SECRET3/org/c-1-py3-none-any.whl", "https://a.invalid/****1/org/c-1-py3-none-any.whl"),
        ("https://a.invalid/kXqZwBnRtYuPlMvC/org/simple/", "https://a.invalid/****1/org/simple/"),
        ("https://a.invalid/t/tk-0a1b2c3d-4e5f/channel", "https://a.invalid/t/****1/channel"),
        ("https://a.invalid/9f86d081884c7d65", "https://a.invalid/****1"),
        ("https://a.invalid/c.whl?token=a&rev=v1#sha256=0a", "https://a.invalid/c.whl?token=****1&rev=v1#sha256=0a"),
        ("{url = 'https://a.invalid/c.whl?SECRET',hash='0'}", "{url = 'https://a.invalid/c.whl?****1',hash='0'}"),
        ("'https://a.invalid/','https://SECRET@b.invalid/'", "'https://a.invalid/','https://****@b.invalid/'"),
        ("# pip-compile --index-url=HTTPS://u:SECRET@a.invalid", "# pip-compile --index-url=HTTPS://****@a.invalid"),
        ("variables:\n  WANDB_API_KEY: SECRET\nprefix: /opt\n", "variables:\n  WANDB_API_KEY: '****'\nprefix: /opt\n"),
    ],
)
def test_secrets_are_masked_once(text, shown):
    assert masked(text) == shown == masked(shown)


@pytest.mark.parametrize(
    "text",
    [
        "a @ git+ssh://git@github.com/NVIDIA/apex.git@0a1b2c",
        "a @ git+ssh://git@a.invalid:22/me/a.git@main",
        "a @ git+https://a.invalid:8443/me/a.git@0a1b2c#egg=a",
        "-i https://${USER}:${TOKEN}@a.invalid/${PLACE}/simple",
        "-f https://a.invalid/whl/cu121/torch_stable.html",
        "-i http://127.0.0.1:8080/artifactory/api/pypi/pypi-remote/simple",
        'url = "https://a.invalid/packages/d8/53/' + "6f443c9a4a" * 6 + '/h5py-3.1.0.tar.gz"',
        'url = "https://a.invalid/repository/packages/h5py/3.1.0rc1/h5py-3.1.0rc1.tar.gz"',
        'source = { git = "https://a.invalid/me/fork?branch=main#0a1b2c" }',
        "numpy @ file:///croot/numpy_1708638617955/work",
    ],
)
def test_what_is_no_secret_stays(text):
    assert masked(text) == text


def test_two_addresses_stay_apart_and_one_stays_the_same():
    masker = Masker(["https://a.invalid/****1/c.whl"])
    one, other, again = (masker.masked(f"https://a.invalid/{folder}/c.whl") for folder in ("B1D7", "B1D8", "B1D7"))
    assert (one, other, again) == tuple(f"https://a.invalid/****{number}/c.whl" for number in (2, 3, 2))
