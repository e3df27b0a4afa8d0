"""Compile sources without running them: compile_bytecode.py LIST STORE.

Each line of the list is SOURCE, a tab and TARGET. Most files of a release are those of the one before, so what is
compiled is also kept in the folder STORE, under the hash of its source.
"""

import hashlib
import os
import py_compile
import sys

# Where bytecode holds the modification time of its source, in four bytes. Python ignores it if that time differs.
_TIME_AT = 8 if sys.version_info >= (3, 7) else 4


def compile_once(source: str, target: str, store: str) -> None:
    with open(source, "rb") as file:
        kept = os.path.join(store, hashlib.sha256(file.read()).hexdigest() + ".pyc")
    if not os.path.exists(kept):
        py_compile.compile(source, kept, doraise=True)
    with open(kept, "rb") as file:
        bytecode = bytearray(file.read())
    bytecode[_TIME_AT : _TIME_AT + 4] = (int(os.stat(source).st_mtime) % 2**32).to_bytes(4, "little")
    partial = f"{target}.{os.urandom(4).hex()}.pyc"
    with open(partial, "wb") as copy:
        copy.write(bytecode)
    os.replace(partial, target)


if __name__ == "__main__":
    with open(sys.argv[1], encoding="utf-8") as listing:
        for line in listing.read().splitlines():
            source, _, target = line.partition("\t")
            try:  # noqa: SIM105
                compile_once(source, target, sys.argv[2])
            except (OSError, py_compile.PyCompileError):
                pass
