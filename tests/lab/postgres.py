"""A real PostgreSQL on a loopback port, with a password, in a folder that goes with it.

with Postgres() as postgres:
    url = postgres.database()  # a new, empty one
    postgres.stop()            # an outage
    postgres.start()
"""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg

from tests.lab.certificates import write_certificates
from tests.lab.process import Server, free_port
from tests.lab.tools import tool
from tests.lab.waiting import wait_for

USER, PASSWORD = "kueue_gc", "lab-s3cr3t"

# PostgreSQL refuses to run as root. Changing user clears the request to die with the parent, so it is made again,
# for SIGQUIT, on which PostgreSQL takes its children and its shared memory along.
_AS_USER = """
import ctypes, os, signal, sys
if os.geteuid() == 0:
    os.setgroups([])
    os.setgid(int(sys.argv[2]))
    os.setuid(int(sys.argv[1]))
if sys.platform == "linux":
    ctypes.CDLL(None).prctl(1, int(signal.SIGQUIT))
os.execv(sys.argv[3], sys.argv[3:])
"""


class Postgres:
    def __init__(self, durable=False, tls_address=None, standby_of=None):
        """Unless `durable`, a commit does not wait for the disk. It still outlasts stop().

        With `tls_address`, it listens there too, for TLS only, with a certificate that `ca_file` verifies.
        With `standby_of`, it starts from a copy of that server, and follows it asynchronously.
        """
        self._primary = standby_of
        self._tls_address = tls_address
        self.port = free_port()
        self._durable = durable
        self._numbers = itertools.count(1)
        self._server = None

    def __enter__(self):
        self._programs = tool("postgres").parent
        self.folder = Path(tempfile.mkdtemp(prefix="kueue-gc-postgres-"))
        try:
            self._user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
            if os.geteuid() == 0:
                os.chown(self.folder, self._user.pw_uid, self._user.pw_gid)
            password = self.folder / "password"
            password.write_text(PASSWORD)
            password.chmod(0o644)
            options = ["--auth=scram-sha-256", f"--pwfile={password}", "--encoding=UTF8", "--no-locale", "--no-sync"]
            command = self._command("initdb", "-D", self.folder / "data", "-U", USER, *options)
            if self._primary:
                options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "-d", self._primary.url()]
                command = self._command("pg_basebackup", "-D", self.folder / "data", *options)
            done = subprocess.run(command, cwd=self.folder, env={}, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(f"making the data folder failed:\n{done.stderr}")
            if self._tls_address:
                self._set_up_tls()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _set_up_tls(self):
        data = self.folder / "data"
        write_certificates(data, "database-ca", address=self._tls_address)
        self.ca_file = data / "ca.crt"
        os.chown(data / "tls.key", self._user.pw_uid, self._user.pw_gid)
        (data / "tls.key").chmod(0o600)
        with (data / "postgresql.conf").open("a") as settings, (data / "pg_hba.conf").open("a") as access:
            settings.write("ssl = on\nssl_cert_file = 'tls.crt'\nssl_key_file = 'tls.key'\n")
            access.write("hostssl all all all scram-sha-256\n")

    def _command(self, program, *args):
        words = [self._user.pw_uid, self._user.pw_gid, self._programs / program, *args]
        return [sys.executable, "-I", "-S", "-c", _AS_USER, *map(str, words)]

    def start(self):
        settings = {
            "listen_addresses": ",".join({"127.0.0.1", self._tls_address} - {None}),
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on" if self._durable else "off",
        }
        options = [f"--{key}={value}" for key, value in settings.items()]
        self._server = Server(self._command("postgres", "-D", self.folder / "data", *options), self.folder)
        self._server.wait_until(self._answers)

    def stop(self):
        """As a crash does: open connections break, and what was committed stays."""
        if server := self._server:
            self._server = None
            if server.running:
                os.kill(server.pid, signal.SIGQUIT)
                wait_for(lambda: not server.running, "PostgreSQL to stop", 60)

    def _answers(self):
        try:
            self.sql("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    def url(self, database="postgres", password=PASSWORD, user=USER):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def database(self, template="template1"):
        """Gives the URL of a new database, which is empty unless it is a copy of another."""
        name = f"history_{next(self._numbers)}"
        strategy = "wal_log" if template == "template1" else "file_copy"
        self.sql(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY {strategy}")
        return self.url(name)

    def sql(self, statement, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None
