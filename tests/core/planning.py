"""Plans from the lab's objects at a fixed moment, with no cluster."""

from collections import defaultdict
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import msgspec
import yaml

from kueue_gc.cluster.dump.inventory import read_dump
from kueue_gc.config.load import resolve_settings
from kueue_gc.config.policy import to_policy
from kueue_gc.config.source import parse_config
from kueue_gc.core.durations import parse_duration
from kueue_gc.core.inventory import Listing
from kueue_gc.core.plan import make_plan
from kueue_gc.core.records import POD, Namespace

NOW = datetime(2026, 1, 5, 10, tzinfo=UTC)


def ago(duration):
    return NOW - timedelta(seconds=parse_duration(duration))


def settings_of(config, environment=None, flags=None):
    """From a dict, or from the text or the bytes of a file."""
    text = yaml.safe_dump(config) if isinstance(config, dict) else config
    content = text.encode() if isinstance(text, str) else text
    return resolve_settings(parse_config(Path("config.yaml"), content), environment or {}, flags)


def flatten(objects):
    return [objects] if isinstance(objects, dict) else [each for part in objects for each in flatten(part)]


def inventory_from(objects, policy):
    """As a dump of these objects would give it."""
    raw = [msgspec.Raw(msgspec.json.encode(each)) for each in flatten(objects)]
    return read_dump(SimpleNamespace(objects=lambda: raw, open_ended=()), [policy])[0]


def plan_of(objects, config=None, unread=()):
    """As if the objects were the whole cluster. `unread` names kinds that could not be read."""
    policy = to_policy(settings_of(config or {}))
    inventory = inventory_from(objects, policy)
    wanted = defaultdict(dict)
    for workload in inventory.workloads:
        for kind in {POD, *(ref.kind for ref in workload.owners)}:
            wanted[kind, workload.namespace] = inventory.listing(kind, workload.namespace).found
    owners = {
        (kind, namespace): Listing(problem="forbidden") if kind.name in unread else Listing(found, complete=True)
        for (kind, namespace), found in wanted.items()
    }
    namespaces = inventory.namespaces
    if "Namespace" in unread:
        namespaces = {name: Namespace(name, unreadable="forbidden") for name in namespaces}
    return make_plan(replace(inventory, owners=owners, namespaces=namespaces), policy, NOW.timestamp())


def reasons(plan):
    """By the owner's name, or the Workload's own if it has none or is a pod group's."""
    return {
        (each.workload.name if each.workload.pod_group or not ref else ref.name): each.reason
        for each in plan.verdicts
        for ref in [each.workload.main_owner]
    }
