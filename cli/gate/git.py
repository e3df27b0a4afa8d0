"""The user's own git repository, through their git and with their settings."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from bisector.errors import InputError, MachineError
from bisector.locks.secrets import masked

_SECONDS = 600


@dataclass(frozen=True)
class Git:
    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Git":
        done = cls(folder).run("rev-parse", "--show-toplevel")
        if done.returncode:
            raise InputError(
                f"`bisector check` works in a git project, and git says: {last_words(done)}. To compare two "
                "lock files, use `bisector run REPRO --good OLD --bad NEW`."
            )
        return cls(Path(os.fsdecode(done.stdout.rstrip(b"\n"))))

    def run(self, *words: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        variables = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}
        try:
            return subprocess.run(
                ["git", *words], cwd=self.root, env=variables, input=stdin, capture_output=True, timeout=_SECONDS
            )
        except FileNotFoundError:
            raise MachineError("`bisector check` needs git, which is not installed.") from None
        except subprocess.TimeoutExpired:
            raise MachineError(f"git {words[0]} took over {_SECONDS} s.") from None

    def answer(self, *words: str) -> str:
        """Empty if it fails."""
        done = self.run(*words)
        return "" if done.returncode else os.fsdecode(done.stdout).strip("\n")

    def commit(self, ref: str) -> str:
        """Empty if this clone does not have it."""
        return self.answer("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")

    def content(self, commit: str, path: str) -> bytes | None:
        """Of a file, by its path from the root."""
        done = self.run("cat-file", "--batch", "--follow-symlinks", stdin=os.fsencode(f"{commit}:{path}\n"))
        if done.returncode:
            raise MachineError(f"git cannot read {path} at {commit[:10]}: {last_words(done)}.")
        head, _, body = done.stdout.partition(b"\n")
        return body[:-1] if head.split()[1:2] == [b"blob"] else None

    def paths(self, *words: str) -> list[str]:
        """Those that a command such as `ls-files` lists."""
        return [path for path in self.answer(words[0], "-z", *words[1:]).split("\0") if path]

    @property
    def is_shallow(self) -> bool:
        return self.answer("rev-parse", "--is-shallow-repository") == "true"

    @property
    def remote(self) -> str | None:
        names = self.answer("remote").split()
        return "origin" if "origin" in names else next(iter(names), None)


def last_words(done: subprocess.CompletedProcess[bytes]) -> str:
    lines = done.stderr.decode(errors="replace").splitlines()
    said = next((line for line in lines if line.startswith(("fatal:", "error:"))), "".join(lines[-1:]))
    return masked(said).removeprefix("fatal: ").rstrip(".")
