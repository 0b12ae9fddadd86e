"""Real PostgreSQL servers. The first use installs PostgreSQL with micromamba."""

import fcntl
import functools
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil

from tests.support.process import free_port, wait_until

VERSION = "18.6"
_USER = {"user": "nobody", "group": "nogroup"} if os.geteuid() == 0 else {}  # it refuses root


@functools.cache
def _programs():
    # Not in the home folder, which the server's user may be unable to enter.
    default = Path(tempfile.gettempdir(), f"leveret-postgresql-{VERSION}-{os.geteuid()}")
    prefix = Path(os.environ.get("POSTGRES_PREFIX") or default)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "bin/postgres").exists():
            command = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix]
            command += ["--channel", "conda-forge", f"postgresql={VERSION}"]
            subprocess.run(command, check=True)
    return prefix / "bin"


def _run(program, *arguments):
    command = [_programs() / program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, cwd="/", **_USER)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Postgres:
    """A new server, or a standby of another. It trusts whoever can reach its address."""

    def __init__(self, host="127.0.0.1", standby_of=None, port=None, **settings):
        self.host, self.port = host, port or free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="leveret-postgres-"))
        if _USER:
            shutil.chown(self._folder, **_USER)
        self._data = self._folder / "data"
        if standby_of is None:
            _run("initdb", "--no-sync", "--auth=trust", "--username=leveret", self._data)
            with (self._data / "pg_hba.conf").open("a") as rules:
                rules.write("host all all samenet trust\nhost replication all samenet trust\n")
        else:
            source = ["--dbname", standby_of.url("postgres"), "--checkpoint=fast", "--no-sync"]
            _run("pg_basebackup", *source, "--write-recovery-conf", "--pgdata", self._data)
        self._settings = {"listen_addresses": host, "port": self.port} | settings
        self.start()

    def start(self):
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        command = [_programs() / "postgres", "-D", self._data, "-k", self._folder, *options]
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stderr=log, cwd="/", **_USER)
        ready = [_programs() / "pg_isready", "-q", "-h", self.host, "-p", str(self.port)]
        wait_until(lambda: subprocess.run(ready).returncode == 0, "PostgreSQL to start")

    def url(self, database, *others):
        hosts = ",".join(f"{each.host}:{each.port}" for each in (self, *others))
        return f"postgresql://leveret@{hosts}/{database}"

    def sql(self, statement, database="postgres"):
        return _run("psql", "-XAt", "-c", statement, self.url(database))

    def set(self, name, value):
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")
        wait_until(lambda: self.sql(f"SHOW {name}") == value, f"{name} to change")

    def new_database(self):
        name = f"cluster_{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name}")
        return name

    def add_standby(self, synchronous=True, port=None):
        standby = Postgres(self.host, standby_of=self, port=port)
        streaming = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'"
        if synchronous:
            self.set("synchronous_standby_names", "*")
            streaming += " AND sync_state = 'sync'"
        wait_until(lambda: self.sql(streaming) == "1", "the standby to follow")
        return standby

    def promote(self):
        self.set("synchronous_standby_names", "")
        _run("pg_ctl", "promote", "--wait", "--pgdata", self._data)

    def signal_all(self, number):
        if self.process.poll() is None:
            server = psutil.Process(self.process.pid)
            server.suspend()  # so that it starts no more
            for process in [*server.children(), server]:
                try:
                    process.send_signal(number)
                except psutil.NoSuchProcess:
                    continue

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.process.wait()

    def remove(self):
        if self.process.poll() is None:
            self.signal_all(signal.SIGCONT)
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
        shutil.rmtree(self._folder)
