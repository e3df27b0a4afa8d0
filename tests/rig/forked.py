"""The `bisector` command as a process of its own, forked from one that has made its imports already.

Those take one to two seconds of CPU, which is more than most commands of a test go on to use.
"""

import multiprocessing
import os
import subprocess
import sys

from cli.main import main

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("cli.main", "cli.local", "cli.remote", "cli.reading", "cli.progress", "cli.serving", "cli.gate.checking"),
        *("api.app", "uvicorn", "psycopg", "sqlalchemy.dialects.postgresql", "sqlalchemy.dialects.sqlite"),
        *("workers.celery_app", "celery.apps.worker", "celery.worker.consumer", "kombu.transport.redis"),
    ]
)


def _run(arguments, environment, folder, streams):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    for number, path in enumerate(streams):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND if number else os.O_RDONLY, 0o644), number)
    sys.stdin, sys.argv = os.fdopen(0), ["bisector", *arguments]
    main()


class Forked:
    """Like a `subprocess.Popen` whose streams are files."""

    def __init__(self, arguments, environment, folder, stdout, stderr, stdin=os.devnull):
        self.args = list(map(str, arguments))
        given = self.args, environment, folder, (stdin, stdout, stderr)
        self._process = _CONTEXT.Process(target=_run, args=given, daemon=True)
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)
