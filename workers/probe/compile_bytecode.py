"""Compile sources without running them: compile_bytecode.py LIST. Each line of the list is SOURCE, a tab and TARGET."""

import py_compile
import sys

if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as listing:
        for line in listing.read().splitlines():
            source, _, target = line.partition("\t")
            try:  # noqa: SIM105
                py_compile.compile(source, target, doraise=True)
            except (OSError, py_compile.PyCompileError):
                pass
