"""The daemon behind the fault proxy, and what is done to it there."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack

from tests.lab.product import Daemon, run
from tests.lab.proxy import Proxy

CONFIG = {
    "clusterName": "soak",
    "schedule": "1s",
    "retention": {"afterFinished": "0s"},
    "orphans": {"after": "0s"},
    "api": {"timeout": "3s"},
    "audit": {"enabled": False},
}

# Each is given a new rule for some random kind of request, and the random source.
_ON_REQUESTS = {
    "429": lambda rule, _: rule.answer(429, headers={"Retry-After": "1"}),
    "5xx": lambda rule, chance: rule.answer(chance.choice((500, 502, 503, 504))),
    "gateway's 404": lambda rule, _: rule.answer(404, "<html>Not Found</html>"),
    "hang": lambda rule, _: rule.hang(),
    "cut body": lambda rule, _: rule.cut_body(),
    "lost answer": lambda rule, _: rule.lose_answer(),
}
_REQUESTS = ((None, ""), ("GET", "/jobs"), ("DELETE", "/workloads/"))
_ON_WATCHES = {
    "dropped watch": Proxy.drop_watches,
    "stalled watch": Proxy.stall_watches,
    "expired watch": Proxy.expire_watches,
}
# With only the Jobs' watch at fault, the daemon sees new Workloads without their owners: orphans, it would seem.
_WATCHES = ("", "/jobs$", "/workloads$")
_KILL = "kill -9"
_STORE_AWAY, _KILL_IN_OUTAGE = "store away", "kill -9 while the store is away"
FAULTS = (*_ON_REQUESTS, *_ON_WATCHES, _KILL, _STORE_AWAY, _KILL_IN_OUTAGE)


class Chaos:
    """`suffered` counts the faults that struck something. `crashes` holds the logs of daemons that ended unasked."""

    def __init__(self, proxy, postgres, seed, dry_run=False):
        self._proxy, self._chance = proxy, random.Random(f"faults {seed}")
        self._postgres = postgres
        self._config = CONFIG | {"dryRun": dry_run, "history": {"url": postgres.database()}}
        self._stack = ExitStack()
        self.suffered, self.crashes = Counter(dict.fromkeys(FAULTS, 0)), []

    def __enter__(self):
        self._start()
        return self

    def __exit__(self, *failure):
        self._stack.__exit__(*failure)

    def strike_until(self, stop):
        """Deals the faults like cards, so that even a short run meets each of them."""
        deck = []
        while not stop.is_set():
            deck = deck or self._chance.sample(FAULTS, len(FAULTS))
            self._strike(deck.pop(), self._chance.uniform(1, 4), stop)
            self._proxy.clear_rules()
            self.revive()

    def revive(self):
        if self._daemon.status is not None:
            self.crashes.append(f"status {self._daemon.status}: {self._daemon.stderr[-2000:]}")
            self._start()

    def stop(self):
        """Ends the daemon as Kubernetes would, so that what it has seen is in the store."""
        if status := self._daemon.terminate():
            self.crashes.append(f"status {status} after SIGTERM: {self._daemon.stderr[-2000:]}")

    def ask(self, *args):
        """The JSON of a command that reads the store."""
        return run(*args, "-o", "json", config=self._config).json

    def _strike(self, fault, seconds, stop):
        chance, proxy = self._chance, self._proxy
        if fault in _ON_REQUESTS:
            rule = _ON_REQUESTS[fault](proxy.on(*chance.choice(_REQUESTS), times=chance.randint(1, 6)), chance)
            stop.wait(seconds)
            self.suffered[fault] += len(rule.hits)
        elif fault in _ON_WATCHES:
            self.suffered[fault] += _ON_WATCHES[fault](proxy, chance.choice(_WATCHES))
            stop.wait(seconds)
        elif fault == _KILL:
            self._kill(seconds)
        else:
            self._postgres.stop()
            stop.wait(seconds)
            if fault == _KILL_IN_OUTAGE and self._daemon.kill() == -signal.SIGKILL:
                self._start()
            self._postgres.start()
            self.suffered[fault] += 1

    def _kill(self, seconds):
        """Between a delete and its answer, if one comes in time."""
        deleting = threading.Event()
        self._proxy.on("DELETE").after(lambda _: (deleting.set(), time.sleep(1)))
        deleting.wait(seconds)
        if self._daemon.kill() == -signal.SIGKILL:
            self.suffered[_KILL] += 1
            self._start()

    def _start(self):
        self._stack.close()
        self._daemon = self._stack.enter_context(Daemon(self._config, self._proxy.kubeconfig))
