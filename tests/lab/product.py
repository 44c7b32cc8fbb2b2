"""Runs the installed `kueue-gc` command as a user would, away from this user's own settings.

    result = run("report", "-o", "json", config={"dryRun": False}, kubeconfig=lab.kubeconfig)
    assert result.json["summary"]["delete"] == 1

    with Daemon({"schedule": "1s"}, lab.kubeconfig) as daemon:
        wait_for(lambda: daemon.metric("sweeps_total", result="success"), "a sweep")

A config is a dict, or the file's text.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.lab.process import free_port, spawn
from tests.lab.waiting import wait_for

COMMAND = Path(sys.executable).parent / "kueue-gc"
_INHERITED = ("PATH", "LANG", "LC_ALL", "TMPDIR", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        try:
            return json.loads(self.stdout)
        except ValueError:
            raise AssertionError(f"stdout is not JSON: {self}") from None

    def logs(self, event=None, **fields):
        """The JSON lines of stderr; only those of this event, and with these values."""
        return _records(self.stderr, event, fields)


def run(*args, config=None, kubeconfig=None, env=None, stdin="", timeout=120):
    """Runs a command to its end. `env` adds variables, and a value of None removes one."""
    with tempfile.TemporaryDirectory(prefix="kueue-gc-run-") as name:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with _start(Path(name), args, config, kubeconfig, env, encoding="utf-8", **pipes) as child:
            try:
                stdout, stderr = child.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                child.kill()
                raise TimeoutError(f"{args} ran for {timeout}s:\n{child.communicate()[1][-4000:]}") from None
            finally:
                child.kill()
        return Result(child.returncode, stdout, stderr)


class Daemon:
    """`kueue-gc run`, with more flags in `args`, for the length of a `with` block.

    Entering waits until it serves /healthz, unless `wait` is false. Leaving kills it, and after a
    failure prints the end of its log.
    """

    COMMAND = "run"

    def __init__(self, config=None, kubeconfig=None, *, args=(), env=None, wait=True):
        self._config, self._kubeconfig, self._args, self._env = config or {}, kubeconfig, args, env
        self._wait = wait
        self.address = f"127.0.0.1:{free_port()}"

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kueue-gc-run-")))
            self.config_file = self.folder / "config.yaml"
            files = {n: stack.enter_context((self.folder / n).open("wb")) for n in ("stdout", "stderr")}
            config = self._with_address(self._config)
            self._child = _start(self.folder, [self.COMMAND, *self._args], config, self._kubeconfig, self._env, **files)
            self.pid = self._child.pid
            stack.callback(self.kill)
            if self._wait:
                self.wait_for(self._serving, "the daemon to serve /healthz")
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(f"The end of the daemon's log:\n{self.stderr[-6000:]}", file=sys.stderr)
        self._cleanup.close()

    @property
    def status(self):
        """Its exit status, or None while it runs."""
        return self._child.poll()

    @property
    def stdout(self):
        return (self.folder / "stdout").read_text(errors="replace")

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text(errors="replace")

    def logs(self, event=None, **fields):
        """The JSON lines of stderr so far; only those of this event, and with these values."""
        return _records(self.stderr, event, fields)

    def wait_for(self, predicate, what, timeout=60):
        """As the plain wait_for, but fails at once, with the log, if the daemon has ended."""

        def check():
            ended = self.status is not None
            if not (value := predicate()) and ended:
                raise AssertionError(f"status {self.status} while waiting for {what}:\n{self.stderr[-4000:]}")
            return value

        return wait_for(check, what, timeout)

    def wait_for_log(self, event=None, *, count=1, timeout=60, **fields):
        """The `count`th such record since it started."""
        what = f"{count} log record(s) {event or ''} {fields or ''}"
        return self.wait_for(lambda: self.logs(event, **fields)[count - 1 :], what, timeout)[0]

    def get(self, path):
        """The status and the text that its server gives for a path."""
        with urllib3.connection_from_url(f"http://{self.address}", retries=False, timeout=10) as pool:
            response = pool.request("GET", path)
        return response.status, response.data.decode()

    def metric(self, name, **labels):
        """The sum of the series with these labels, or None without one. `kueue_gc_` may be left off."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name in (name, f"kueue_gc_{name}") and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def write_config(self, config):
        """Replaces its config file in one step. A dict keeps the daemon's address."""
        _write_config(self.config_file, self._with_address(config))

    def signal(self, number):
        self._child.send_signal(number)

    def wait(self, timeout=30):
        return self._child.wait(timeout)

    def terminate(self, timeout=30):
        """Sends SIGTERM, and gives the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self):
        self._child.kill()
        return self.wait()

    def _with_address(self, config):
        if isinstance(config, str):
            return config  # which should name self.address itself
        return config | {"metrics": {**config.get("metrics", {}), "address": self.address}}

    def _serving(self):
        with suppress(urllib3.exceptions.HTTPError):
            return self.get("/healthz")


def environment(home, extra=None):
    """An environment in which no program finds the user's cluster, settings or HTTP proxy."""
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    env |= {"HOME": home, "KUBECONFIG": Path(home) / "no-kubeconfig", "COLUMNS": 200, **(extra or {})}
    return {name: str(value) for name, value in env.items() if value is not None}


def _start(folder, args, config, kubeconfig, env, **options):
    command = [COMMAND, *args]
    if config is not None:
        _write_config(folder / "config.yaml", config)
        command += ["--config", folder / "config.yaml"]
    if kubeconfig:
        command += ["--kubeconfig", kubeconfig]
    return spawn(command, env=environment(folder, env), **options)


def _write_config(path, config):
    draft = path.with_suffix(".draft")
    draft.write_text(config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False))
    draft.replace(path)


def _records(text, event, fields):
    wanted = fields | ({"event": event} if event else {})
    records = []
    for line in text.splitlines():
        if line.startswith("{"):
            with suppress(ValueError):  # half written
                records.append(json.loads(line))
    return [record for record in records if all(record.get(k) == v for k, v in wanted.items())]
