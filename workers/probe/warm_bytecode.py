"""Give an environment bytecode without running any of its code: warm_bytecode.py STORE ENVIRONMENT [LIST].

Environments hard-link the same source files, so bytecode is compiled once, kept in a store under the source's inode,
and linked too. With no list, nothing is compiled and all that the store has is linked.
"""

import os
import py_compile
import sys


def warm(store: str, source: str, compile_missing: bool) -> None:
    status = os.stat(source)
    kept = os.path.join(store, f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}.pyc")
    folder, name = os.path.split(source)
    target = os.path.join(folder, "__pycache__", f"{name[:-3]}.{sys.implementation.cache_tag}.pyc")
    if not os.path.exists(kept):
        if not compile_missing:
            return
        py_compile.compile(source, kept, doraise=True)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    os.link(kept, target)


def main() -> None:
    store, environment = sys.argv[1], os.path.join(sys.argv[2], "")
    if sys.argv[3:]:
        with open(sys.argv[3], encoding="utf-8") as listing:
            sources = [os.path.realpath(os.path.join(environment, line)) for line in listing.read().splitlines()]
    else:
        sources = [os.path.join(folder, name) for folder, _, names in os.walk(environment) for name in names]
    for source in sources:
        if source.endswith(".py") and source.startswith(environment):
            try:  # noqa: SIM105
                warm(store, source, bool(sys.argv[3:]))
            except (OSError, py_compile.PyCompileError):
                pass


if __name__ == "__main__":
    main()
