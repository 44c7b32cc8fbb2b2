"""Child processes that never outlive the test run, and ports for them to listen on."""

import ctypes
import os
import random
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.lab.waiting import wait_for

# Asks Linux for SIGKILL when the parent dies, then becomes the program. A preexec_fn could do the
# same, but is not safe in a parent that has threads.
_DIE_WITH_PARENT = """
import ctypes, os, signal, sys
ctypes.CDLL(None).prctl(1, int(signal.SIGKILL))
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits it as ignored
if os.getppid() == int(sys.argv[1]):
    os.execv(sys.argv[2], sys.argv[2:])
"""

# That signal comes when the spawning thread ends, so one lasting thread does all the spawning.
_spawner = ThreadPoolExecutor(1, thread_name_prefix="lab-spawner")
_ports_given = set()


def spawn(command, **options):
    """subprocess.Popen, for a child that Ctrl-C does not reach and that dies with this process."""
    command = [str(word) for word in command]
    if sys.platform == "linux":
        command = [sys.executable, "-I", "-S", "-c", _DIE_WITH_PARENT, str(os.getpid()), *command]
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True, **options}
    return _spawner.submit(subprocess.Popen, command, **options).result()


@contextmanager
def in_network_of(pid):
    """Moves this thread, and whatever it starts inside the block, into a process's network namespace. It needs root."""

    def join(namespace):
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
            raise OSError(ctypes.get_errno(), "could not join a network namespace")

    with Path("/proc/thread-self/ns/net").open() as before, Path(f"/proc/{pid}/ns/net").open() as wanted:
        try:
            join(wanted)
            _spawner.submit(join, wanted).result()
            yield
        finally:
            join(before)
            _spawner.submit(join, before).result()


def unwind_on_sigterm():
    """Makes SIGTERM act as Ctrl-C does, so that `with` blocks and fixtures clean up."""
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def free_port():
    """A free loopback port, below those that outgoing connections take: it stays free over a restart."""
    # Each of pytest's workers has its own share, since a port that was given out may not be bound yet.
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    while True:
        port = random.SystemRandom().randrange(12000 + worker, 32000, workers)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def memory(pid, peak=False):
    """A live process's resident bytes, now or at their highest. Linux only."""
    wanted = "VmHWM:" if peak else "VmRSS:"
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(wanted))


class Server:
    """A running program that logs to `folder`/NAME.log and sees none of the user's environment."""

    def __init__(self, command, folder, env=None):
        self.name = Path(command[0]).name
        self.log = folder / f"{self.name}.log"
        env = {"HOME": str(folder), "TMPDIR": str(folder), **(env or {})}
        with self.log.open("ab") as log:
            self._child = spawn(command, cwd=folder, env=env, stdout=log, stderr=log)
        self.pid = self._child.pid

    @property
    def running(self):
        return self._child.poll() is None

    def wait_until(self, ready, timeout=180):
        """Waits for ready(), and fails with the end of the log if the program exits or takes too long."""
        try:
            wait_for(lambda: not self.running or ready(), self.name, timeout)
        except TimeoutError:
            problem = f"was not ready after {timeout}s"
        else:
            if self.running:
                return
            problem = f"exited with status {self._child.returncode}"
        raise RuntimeError(f"{self.name} {problem}:\n{self.log.read_text(errors='replace')[-4000:]}")

    def stop(self, grace=0):
        """Kills it, after SIGTERM and `grace` seconds if that is not zero."""
        try:
            if grace:
                self._child.terminate()
                self._child.wait(grace)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._child.kill()
            self._child.wait()
