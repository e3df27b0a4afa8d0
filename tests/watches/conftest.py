import pytest

from tests.rig.watching import Server, SimulatedServer


@pytest.fixture
def server(machine, own_index):
    """With made-up runs."""
    return SimulatedServer(machine, own_index)


@pytest.fixture
def real_server(machine, own_index):
    return Server(machine, own_index)
