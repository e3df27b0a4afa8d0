import pytest

from tests.rig.repositories import History


@pytest.fixture
def history(index, tmp_path):
    return lambda name, **options: History(tmp_path / "host/acme", index, name, **options)
