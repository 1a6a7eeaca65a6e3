"""The archive's two databases. Each has a `url`, and `cause_outage`, which yields a pattern of the error."""

import contextlib
import resource

from tests.support.postgres_servers import run_postgres


class SqliteDatabase(contextlib.ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.url = f"sqlite:///{directory}/archive.sqlite3"

    @contextlib.contextmanager
    def cause_outage(self, archiver_pids):
        """Make every write to a file fail, as on a full disk."""
        for pid in archiver_pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        yield "disk"
        for pid in archiver_pids:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))


class PostgresDatabase(contextlib.ExitStack):
    def __init__(self, _directory):
        super().__init__()
        self.server = self.enter_context(run_postgres())
        self.url = self.server.create_database()

    @contextlib.contextmanager
    def cause_outage(self, _archiver_pids):
        self.server.kill()
        yield "connection"
        self.server.start()
