"""Real PostgreSQL servers on loopback."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.programs import require_program
from tests.support.redis_servers import find_free_port
from tests.support.waiting import wait_until

# PostgreSQL refuses to run as root.
USER = "nobody" if os.geteuid() == 0 else None


def find_postgres_program(name):
    """Debian keeps the server's programs out of PATH."""
    paths = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    return paths[-1] if paths else require_program(name)


class PostgresServer:
    """A server that a test can stop or kill, and start again. `directory` must be accessible to USER."""

    def __init__(self, directory, *options):
        self.directory, self.options, self.port = directory, options, find_free_port()
        self._database_numbers = itertools.count()
        if USER:
            shutil.chown(directory, USER)
        command = [find_postgres_program("initdb"), "--no-sync", "--auth=trust", "--username=postgres"]
        self._run_program([*command, "--encoding=UTF8", "--no-locale", "--pgdata=."]).wait()

    def start(self):
        command = [find_postgres_program("postgres"), "-D", ".", "-h", "127.0.0.1", "-p", str(self.port)]
        self.process = self._run_program([*command, "-k", "", *self.options])
        try:
            wait_until(self._is_responding)
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self, *_):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()

    def kill(self):
        """Stop without a checkpoint, so that the next start recovers as after a crash."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def create_database(self):
        """Return the URL of a new database."""
        name = f"archive_{next(self._database_numbers)}"
        with self.connect() as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._make_url(name)

    def connect(self):
        return psycopg.connect(self._make_url("postgres"), autocommit=True)

    def _make_url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def _run_program(self, command):
        return subprocess.Popen(
            command, cwd=self.directory, user=USER, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def _is_responding(self):
        assert self.process.poll() is None, "postgres did not start"
        with contextlib.suppress(psycopg.OperationalError), self.connect():
            return True
        return False


@contextlib.contextmanager
def run_postgres(*options):
    """Yield a started server. Its directory is not one of pytest's, which only their owner can enter."""
    with tempfile.TemporaryDirectory() as directory:
        server = PostgresServer(Path(directory), *options).start()
        try:
            yield server
        finally:
            server.kill()
