"""What the commands say of holds and Namespace selectors, from a dump."""

import json

from tests.lab.objects import finished_job, namespace
from tests.lab.product import run

CONFIG = {
    "scope": {"namespaceSelector": "!exempt"},
    "retention": {"rules": [{"name": "legal", "match": {"namespaceSelector": "compliance"}, "hold": True}]},
}
LABELS = {"held": {"compliance": "required"}, "free": {}, "exempt": {"exempt": "yes"}}
ITEMS = [
    each for name, own in LABELS.items() for each in (namespace(name, labels=own), *finished_job(name, "x", 9 * 86400))
]


def from_dump(*args):
    return run(*args, "--from-file", "-", config=CONFIG, stdin=json.dumps({"kind": "List", "items": ITEMS}))


def test_the_report_filters_by_a_hold_and_its_page_describes_it():
    page = from_dump("report", "--rule", "legal", "-o", "html").stdout
    for words in ("held by rule legal", "a Namespace selector on compliance", "a hold: for ever"):
        assert words in page


def test_explain_says_that_a_namespace_is_not_selected():
    result = from_dump("explain", f"exempt/{ITEMS[-1]['metadata']['name']}")
    assert (result.status, "does not match scope.namespaceSelector" in result.stderr) == (1, True)
