"""Real Postgres and Redis servers, private to one run."""

import glob
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import redis

from tests.rig.loopback import free_port, until


def program(name):
    tools = Path(__file__).parents[2] / ".tools/services/bin"
    path = os.pathsep.join([os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin"), str(tools)])
    found = shutil.which(name, path=path)
    assert found, f"{name} is not installed; `make tools` installs it"
    return found


class _Service:
    def __enter__(self):
        self.start()
        return self

    def _launch(self, command, errors, **options):
        self._process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)

        def answers():
            assert self._process.poll() is None, f"{command[0]} did not start"
            try:
                return self._ping()
            except errors:
                return False

        until(answers)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def __exit__(self, *_):
        self.stop()


class Postgres(_Service):
    def __init__(self):
        self._folder, self._port = tempfile.mkdtemp(prefix="bisector-postgres-"), free_port()
        # Postgres refuses to run as root.
        self._as = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(self._folder, "nobody")
        initdb = [program("initdb"), "-D", self._folder, "-U", "test", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run([*initdb, "--no-locale"], check=True, capture_output=True, **self._as)

    def _url(self, name):
        return f"postgresql://test@127.0.0.1:{self._port}/{name}"

    def start(self):
        options = ["-D", self._folder, "-p", str(self._port), "-h", "127.0.0.1", "-k", "", "-c", "fsync=off"]
        self._launch([program("postgres"), *options], psycopg.OperationalError, **self._as)

    def _ping(self):
        with psycopg.connect(self._url("postgres")):
            return True

    def database(self):
        """The address of a new, empty database."""
        name = f"db{secrets.token_hex(4)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)


class Redis(_Service):
    def __init__(self):
        self._port = free_port()
        self.url = f"redis://127.0.0.1:{self._port}/0"

    def start(self):
        """Always empty, since it saves nothing."""
        options = ["--port", str(self._port), "--bind", "127.0.0.1", "--save", ""]
        self._launch([program("redis-server"), *options], redis.ConnectionError)

    def _ping(self):
        return redis.Redis.from_url(self.url).ping()
