"""The chart's values: their defaults, and where in the manifests each one ends up."""

import json
import re

import yaml

from tests.deploy.chart import documents, quietly
from tests.tools.interface.facts import INPUTS, leaves, values

_MARK = "given"  # in every text of every-value.yaml


def chart(folder):
    yield from values("value", yaml.safe_load(quietly("helm", "show", "values", folder)))
    given = yaml.safe_load((INPUTS / "every-value.yaml").read_text())
    switched_off = {"serviceAccount": {"create": False, "name": _MARK}, "rbac": {"create": False}}
    added = yaml.safe_load((INPUTS / "values-added-in-0.2.0.yaml").read_text())
    choices = {"by default": {}, "with every-value.yaml": given, "with its own account": switched_off, **added}
    for name, chosen in choices.items():
        numbers = {f"{value}{unit}" for _, value in leaves(chosen) if type(value) is int for unit in ("", "s")}
        text = quietly("helm", "template", "kueue-gc", folder, "-n", "kueue-gc", "-f", "-", stdin=json.dumps(chosen))
        rendered = documents(text)
        for kind in ("ServiceAccount", "ClusterRole", "ServiceMonitor", "PrometheusRule", "NetworkPolicy"):
            yield f"{name} there is {'a' if any(each['kind'] == kind for each in rendered) else 'no'} {kind}"
        for each in rendered:
            subject = f"{name}, {each['kind']} {each['metadata']['name']}"
            yield f"{subject} exists"
            for path, value in leaves(each):
                yield from (
                    f"{subject} {path} holds {word}" for word in _words(value) if _MARK in word or word in numbers
                )
            if each["kind"] == "PrometheusRule":
                yield from (
                    f"{subject} has the alert {value}" for path, value in leaves(each) if path.endswith(".alert")
                )


def _words(value):
    return re.findall(r"[-\w]+", str(value))
