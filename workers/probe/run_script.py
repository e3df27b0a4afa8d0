"""Runs a script as Python would, but leaves at once: torch 1.7 often hangs or crashes while Python shuts down."""

import os
import sys
import traceback

if __name__ == "__main__":
    code = 0
    try:
        with open(sys.argv[1], encoding="utf-8") as file:
            exec(compile(file.read(), sys.argv[1], "exec"), {"__name__": "__main__"})
    except Exception as error:
        traceback.print_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next)
        code = 1
    sys.stdout.flush()
    os._exit(code)
