import subprocess
import sys

import pytest

from tests.conftest import CRASH
from tests.rig.fleet import TOKEN, Fleet


@pytest.mark.usefixtures("db")
def test_schemathesis_finds_no_server_error(machine, tmp_path):
    with Fleet(tmp_path, **machine.values) as fleet:
        fleet.serve()
        # So that the list gives it real ids to go on with.
        fleet.finished(fleet.submit(CRASH, good="1.2.0", bad="1.2.1"))
        options = ["--checks=not_a_server_error", "--max-examples=12", "--seed=1", "--phases=fuzzing"]
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{fleet.url}/openapi.json", *options]
        command += ["-H", f"Authorization: Bearer {TOKEN}", "--suppress-health-check=all"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and " generated, " in done.stdout, done.stdout + done.stderr
