"""Runs a program on a pseudo-terminal, for what the product does only in front of a person."""

import errno
import fcntl
import os
import pty
import re
import struct
import tempfile
import termios
import threading

from tests.lab.process import spawn
from tests.lab.product import environment
from tests.lab.waiting import wait_for

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    """For a `with` block. `raw` is all that was written so far, and `text` is that without its escape codes."""

    def __init__(self, *command, columns=120, env=None, stdout=None):
        self._home = tempfile.TemporaryDirectory(prefix="kueue-gc-run-")
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 40, columns, 0, 0))
        env = environment(self._home.name, {"TERM": "xterm-256color", "COLUMNS": None, **(env or {})})
        self.child = spawn(command, env=env, stdin=theirs, stdout=stdout or theirs, stderr=theirs)
        os.close(theirs)
        self._received = bytearray()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.kill()
        self.wait()
        os.close(self._ours)
        self._home.cleanup()

    @property
    def raw(self):
        return self._received.decode(errors="replace")

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw).replace("\r\n", "\n").replace("\r", "\n")

    def wait_for(self, pattern):
        return wait_for(lambda: re.search(pattern, self.text), f"{pattern} on the terminal")

    def wait(self):
        status = self.child.wait(120)
        self._reader.join()
        return status

    def _read(self):
        try:
            while piece := os.read(self._ours, 65536):
                self._received += piece
        except OSError as error:
            if error.errno != errno.EIO:  # how Linux says that the program has ended
                raise
