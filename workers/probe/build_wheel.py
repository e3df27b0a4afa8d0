"""Build a wheel from the current folder: build_wheel.py BACKEND OUTPUT [BACKEND-PATH ...]. Runs in the sandbox."""

import functools
import importlib
import os
import sys

if __name__ == "__main__":
    module, _, attribute = sys.argv[1].partition(":")
    sys.path[:1] = [os.path.abspath(path) for path in sys.argv[3:]]
    backend = functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))
    backend.build_wheel(sys.argv[2])
