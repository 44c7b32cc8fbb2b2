"""The daemon behind the fault proxy, and what is done to it there."""

import random
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack

from tests.lab.product import Daemon
from tests.lab.proxy import Proxy

CONFIG = {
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
FAULTS = (*_ON_REQUESTS, *_ON_WATCHES, _KILL)


class Chaos:
    """`suffered` counts the faults that struck something. `crashes` holds the logs of daemons that ended unasked."""

    def __init__(self, proxy, seed, dry_run=False):
        self._proxy, self._chance = proxy, random.Random(f"faults {seed}")
        self._config = CONFIG | {"dryRun": dry_run}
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

    def _strike(self, fault, seconds, stop):
        chance, proxy = self._chance, self._proxy
        if fault in _ON_REQUESTS:
            rule = _ON_REQUESTS[fault](proxy.on(*chance.choice(_REQUESTS), times=chance.randint(1, 6)), chance)
            stop.wait(seconds)
            self.suffered[fault] += len(rule.hits)
        elif fault in _ON_WATCHES:
            self.suffered[fault] += _ON_WATCHES[fault](proxy, chance.choice(_WATCHES))
            stop.wait(seconds)
        else:
            self._kill(seconds)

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
