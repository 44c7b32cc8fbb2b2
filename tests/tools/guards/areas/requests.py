"""These guards keep the API server's answers from being misread."""

from tests.tools.guards.guard import Guard

_WATCH = "tests/api/test_watch_logic.py"

GUARDS = (
    Guard("restore-by-version", "api/watch.py", " and int(theirs) >= int(ours)", "", _WATCH, "behind_our_version"),
    Guard("restore-by-absence", "api/watch.py", "if error.is_transient and not opened", "if False", _WATCH, "was_away"),
    Guard(
        "no-unasked-answer",
        "web/connection.py",
        "stream.pending() > 0",
        "False",
        "tests/api/test_transport.py",
        "nobody_asked",
    ),
    Guard(
        "check-before-sending",
        "web/transport.py",
        "            last_check()\n",
        "",
        "tests/api/test_transport.py",
        "last_check",
    ),
    Guard(
        "only-its-own-answer",
        "web/transport.py",
        "if response and response.was_read_whole:",
        "if response:",
        "tests/api/test_transport.py",
        "what_is_left",
    ),
    Guard(
        "whole-answer",
        "web/response.py",
        "if answer.length or ended_in_its_headers:",
        "if False:",
        "tests/api/test_response.py",
        "no_beginning",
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
