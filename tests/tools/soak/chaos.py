"""The daemon behind the fault proxy, and what is done to it there."""

import math
import random
import re
import signal
import threading
import time
from collections import Counter
from contextlib import ExitStack

from tests.lab.product import Daemon, run
from tests.lab.proxy import Proxy
from tests.tools.soak.removers import Kill

_TIMEOUT = 3  # seconds
CONFIG = {
    "clusterName": "soak",
    "schedule": "1s",
    "retention": {"afterFinished": "0s"},
    "orphans": {"after": "0s"},
    "api": {"timeout": f"{_TIMEOUT}s"},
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
# After one of these, the daemon cannot know whether its write went through.
_LOSE_THE_ANSWER = ("5xx", "hang", "cut body", "lost answer")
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

    def __init__(self, proxy, store, seed, dry_run=False):
        self._proxy, self._chance = proxy, random.Random(f"faults {seed}")
        self._store = store
        self._config = CONFIG | {"dryRun": dry_run, "history": {"url": store.url, "namespaceLabels": ["team"]}}
        self._stack = ExitStack()
        self.suffered, self.crashes = Counter(dict.fromkeys(FAULTS, 0)), []
        self.kills, self._rules_that_lose_answers = [], []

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
        """Lets the daemon catch up, and ends it as Kubernetes would, so that what it has seen is in the store."""
        daemon = self._daemon
        sweeps = daemon.metric("sweeps_total", result="success") or 0
        daemon.wait_for(lambda: (daemon.metric("sweeps_total", result="success") or 0) > sweeps + 1, "a sweep", 300)
        if status := self._daemon.terminate():
            self.crashes.append(f"status {status} after SIGTERM: {self._daemon.stderr[-2000:]}")

    def ask(self, *args):
        """The JSON of a command that reads the store."""
        return run(*args, "-o", "json", config=self._config).json

    def with_lost_answers(self):
        """Returns the Workloads for which a write got no clear answer, by a fault or because the machine was slow."""
        struck = [request for rule in self._rules_that_lose_answers for request in rule.hits]
        slow = [each for each in self._proxy.seen() if (each.ended or math.inf) - each.started > _TIMEOUT / 2]
        writes = (each for each in (*struck, *slow) if each.method in ("DELETE", "PATCH"))
        return {found.groups() for each in writes if (found := re.search("/([^/]+)/workloads/([^/]+)$", each.path))}

    def _strike(self, fault, seconds, stop):
        chance, proxy = self._chance, self._proxy
        if fault in _ON_REQUESTS:
            rule = _ON_REQUESTS[fault](proxy.on(*chance.choice(_REQUESTS), times=chance.randint(1, 6)), chance)
            stop.wait(seconds)
            self.suffered[fault] += len(rule.hits)
            if fault in _LOSE_THE_ANSWER:
                self._rules_that_lose_answers.append(rule)
        elif fault in _ON_WATCHES:
            self.suffered[fault] += _ON_WATCHES[fault](proxy, chance.choice(_WATCHES))
            stop.wait(seconds)
        elif fault == _KILL:
            self._kill(seconds)
        else:
            away_since = time.time()
            self._store.take_away()
            stop.wait(seconds)
            if fault == _KILL_IN_OUTAGE and self._daemon.kill() == -signal.SIGKILL:
                self.kills.append(Kill(time.time(), away_since))
                self._start()
            self._store.bring_back()
            self.suffered[fault] += 1

    def _kill(self, seconds):
        """Between a delete and its answer, if one comes in time."""
        deleting = threading.Event()
        self._proxy.on("DELETE").after(lambda _: (deleting.set(), time.sleep(1)))
        deleting.wait(seconds)
        if self._daemon.kill() == -signal.SIGKILL:
            self.kills.append(Kill(now := time.time(), now))
            self.suffered[_KILL] += 1
            self._start()

    def _start(self):
        self._stack.close()
        self._daemon = self._stack.enter_context(Daemon(self._config, self._proxy.kubeconfig))
