"""Git projects of a user's, with a lock that a branch upgrades."""

import os
import subprocess

from uv import find_uv_bin

from tests.rig.fleet import ROOT
from tests.rig.index import PYTHON

POETRY = ROOT / ".tools/poetry/bin"
_PERSON = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {"NAME": "A User", "EMAIL": "user@example.org"}.items()
}


class Project:
    def __init__(self, path):
        self.path = path
        self.variables = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", **_PERSON}
        self.variables["PATH"] = f"{os.environ['PATH']}:{POETRY}"
        self.variables |= {name: str(path.parent / name) for name in ("UV_CACHE_DIR", "POETRY_CACHE_DIR")}
        self.variables |= {"POETRY_VIRTUALENVS_CREATE": "false", "POETRY_KEYRING_ENABLED": "false"}

    @classmethod
    def started(cls, path, files=None, branch="main"):
        path.mkdir(parents=True)
        project = cls(path)
        project.git("init", "-b", branch)
        project.write(files or {})
        return project

    def run(self, *command):
        done = subprocess.run(command, cwd=self.path, env=self.variables, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def git(self, *words):
        return self.run("git", *map(str, words))

    def write(self, files):
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def commit(self, files=None):
        self.write(files or {})
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "A change")
        return self.git("rev-parse", "HEAD")

    def branch(self, name, start="main"):
        self.git("switch", "-c", name, start)

    def clone(self, path, *options):
        self.git("clone", *options, self.path.as_uri(), path)
        return Project(path)

    def lock(self, kind, index, versions, options=""):
        """By the lock's own tool, from limits in pyproject.toml that are raised as Dependabot raises them."""
        settings = f"[tool.bisector]\n{options}\n"
        if kind == "requirements.txt":
            pins = "".join(f"{name}=={version}  # for {name}\n" for name, version in versions.items())
            return self.write({kind: pins, "pyproject.toml": settings})
        if kind == "uv.lock":
            limits = [f"{name}>={version}" for name, version in versions.items()]
            project = f'name = "mine"\nversion = "1"\nrequires-python = ">={PYTHON}"\ndependencies = {limits}'
            self.write({"pyproject.toml": f"[project]\n{project}\n\n{settings}"})
            pins = (f"--upgrade-package={name}=={version}" for name, version in versions.items())
            return self.run(find_uv_bin(), "lock", f"--default-index={index.simple}", *pins)
        limits = "".join(f'{name} = "{version}"\n' for name, version in versions.items())
        source = f'[[tool.poetry.source]]\nname = "ours"\nurl = "{index.simple}"\n'
        poetry = f'[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^{PYTHON}"\n{limits}'
        self.write({"pyproject.toml": f"{poetry}\n{source}\n{settings}"})
        return self.run("poetry", "lock")

    def is_accepted(self, kind, index):
        """By the lock's own tool, which raises otherwise."""
        uv, where = find_uv_bin(), f"--default-index={index.simple}"
        commands = {
            "requirements.txt": (uv, "pip", "compile", where, kind),
            "uv.lock": (uv, "lock", "--check", where),
            "poetry.lock": ("poetry", "check", "--lock"),
        }
        self.run(*commands[kind])
        return True
