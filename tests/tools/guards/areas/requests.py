"""These guards keep the API server's answers from being misread."""

from tests.tools.guards.guard import Guard

_ANSWERS = "tests/api/test_answers.py"
_TRANSPORT = "tests/api/test_transport.py"
_WATCH = "tests/api/test_watch_logic.py"

GUARDS = (
    Guard("restore-by-version", "api/watch.py", " and int(theirs) >= int(ours)", "", _WATCH, "behind_our_version"),
    Guard("restore-by-absence", "api/watch.py", "if was_away:", "if False:", _WATCH, "was_away"),
    Guard(
        "restore-behind-429",
        "api/errors.py",
        ' and "storage is (re)initializing" not in self.message',
        "",
        _WATCH,
        "restore_is_noticed",
    ),
    Guard("restore-behind-queue", "api/watch.py", "started > _SLOW_TO_OPEN", "started < 0", _WATCH, "slow_to_open"),
    Guard(
        "stale-copy-is-not-read",
        "api/watch.py",
        " and now - self._alive_at <= longest_silence(self._span)",
        "",
        _WATCH,
        "silent_too_long",
    ),
    Guard(
        "rotated-ca",
        "api/client.py",
        "self.credentials.doubt_certificates()",
        "pass",
        "tests/api/test_rotation.py",
        "rotation_of",
    ),
    Guard(
        "preconditions-in-query",
        "cluster/gate.py",
        "preconditions | propagation",
        "propagation",
        "tests/cluster/test_gate.py",
        "drops_the_body",
    ),
    Guard(
        "cache-is-current",
        "cluster/fresh.py",
        "read_cached(query, version)",
        'read_cached(query, "1")',
        "tests/sweep/test_pod_groups.py",
        "crowded and keeps",
    ),
    Guard("check-before-sending", "api/client.py", "        request.last_check()\n", "", _TRANSPORT, "last_check"),
    Guard("one-attempt", "api/transport.py", "retries=False", "retries=None", _TRANSPORT, "second_time"),
    Guard("only-its-own-answer", "api/http.py", "if self.status < 200:", "if False:", _ANSWERS, "used_again"),
    Guard(
        "lost-answer-may-have-applied",
        "api/http.py",
        "return WebError(cause, may_be_certificate",
        "return WebError(cause, False, may_be_certificate",
        _TRANSPORT,
        "connection_breaks",
    ),
    Guard(
        "404-of-that-object",
        "api/errors.py",
        "self.status == 404 and self.about == name",
        "self.status == 404",
        "tests/sweep/test_faults.py",
        "once and lasting_fault and 404",
    ),
)
