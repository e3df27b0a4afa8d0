import subprocess
import zipfile

import yaml
from uv import find_uv_bin

from bisector.settings import Settings
from tests.rig.fleet import ROOT


def test_the_wheel_holds_all_that_runs_and_works_outside_the_checkout(machine, tmp_path):
    subprocess.run([find_uv_bin(), "build", "-q", "--out-dir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
    sources = [
        path for name in ("api", "bisector", "cli", "migrations", "workers") for path in (ROOT / name).rglob("*")
    ]
    for path in (path for path in sources if path.is_file() and "__pycache__" not in path.parts):
        assert (tmp_path / "installed" / path.relative_to(ROOT)).read_bytes() == path.read_bytes()
    done = machine.cli("list", env={"PYTHONPATH": str(tmp_path / "installed")})
    assert done.stdout.startswith("No bisections yet")


def test_the_users_own_modules_are_never_imported(machine, tmp_path):
    for folder in (tmp_path, tmp_path / "elsewhere"):
        for name in ("cli.py", "api/__init__.py", "workers/__init__.py", "migrations/__init__.py", "typer.py"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text("raise SystemExit('theirs')")
    done = machine.cli("list", env={"PYTHONPATH": f"{tmp_path / 'elsewhere'}:{ROOT}"})
    assert done.stdout.startswith("No bisections yet"), done.stderr


def test_compose_passes_every_address_to_every_container_of_bisector():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    addresses = {f"BISECTOR_{name.upper()}" for name in Settings.model_fields if name.endswith("_url")}
    assert addresses <= services["api"]["environment"].keys()
    for worker in ("worker", "gpu-worker"):
        assert addresses - services[worker]["environment"].keys() == {"BISECTOR_PUBLIC_URL", "BISECTOR_GITHUB_API_URL"}
