"""Fixtures for the tests of the command that need no cluster: they plan from dumps."""

import json

import pytest

from tests.lab import objects

DAY = 86400
MARKUP = '</script><img src=x onerror="document.title=1">[bold red]x[/]{{7*7}}\x1b[31m\u202e'
FORMULA = '=HYPERLINK("x");=1+1'


def save(path, *items):
    path.write_text(json.dumps({"apiVersion": "v1", "items": items, "kind": "List"}))
    return path


@pytest.fixture(scope="session")
def config():
    return {
        "retention": {
            "afterFinished": "7d",
            "rules": [
                {"name": "ci", "match": {"namespaces": ["ci"]}, "afterFinished": "1h"},
                {"name": "ray", "match": {"ownerKinds": ["RayJob"]}, "afterFinished": "2d"},
            ],
        }
    }


@pytest.fixture(scope="session")
def dump(tmp_path_factory):
    """With `config`: 120 expired in ci; in lab 1 expired, 1 orphan, 1 active, and 3 due in 0.5, 2.5 and 2.5 days."""
    running = objects.job("lab", "running", "running")
    pairs = [objects.finished_job("ci", f"test-{n:03}", DAY / 2 + n) for n in range(120)]
    pairs += [objects.finished_job("lab", f"run-{n}", days * DAY) for n, days in enumerate((40, 6.5, 4.5, 4.5))]
    return save(
        tmp_path_factory.mktemp("dumps") / "dump.json",
        *(each for pair in pairs for each in pair),
        objects.finished_job("lab", "lost", 2 * DAY)[1],
        running,
        objects.workload(running),
        objects.pod_of(running),
        *map(objects.namespace, ("ci", "lab")),
    )


@pytest.fixture(scope="session")
def hostile_dump(tmp_path_factory):
    """Markup, escape codes and formulas in a name, a namespace, an annotation and a condition's reason."""
    running = objects.job("lab", "running", "running")
    return save(
        tmp_path_factory.mktemp("dumps") / "hostile.json",
        *(objects.workload(namespace=text, name=text, finished=30 * DAY) for text in (MARKUP, FORMULA)),
        *objects.finished_job("lab", "annotated", 30 * DAY, annotations={"kueue-gc/ttl": "<b>[red]"}),
        running,
        objects.workload(running, finished=DAY, reason=MARKUP),
    )
