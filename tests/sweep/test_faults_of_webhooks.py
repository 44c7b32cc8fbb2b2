"""Kueue's webhooks go down with it. Deletes still work then, and patches do not."""

import base64
from contextlib import contextmanager

import pytest

from tests.lab import product
from tests.lab.api import ApiError, ref
from tests.lab.objects import FINALIZER
from tests.lab.waiting import wait_for
from tests.sweep.sweeping import (
    HTML,
    PIN,
    both_ways,
    load_due,
    load_held,
    settings,
    sweep,
)

pytestmark = pytest.mark.e2e


@contextmanager
def failing_webhook(lab, proxy, probe):
    """A real webhook on updates of Workloads in the probe's namespace, which the proxy plays, and fails."""
    namespace = probe["metadata"]["namespace"]
    webhook = {
        "name": "vworkload.lab.example",
        "clientConfig": {"url": f"{proxy.url}/hook", "caBundle": base64.b64encode(lab.ca_file.read_bytes()).decode()},
        "rules": [{"operations": ["UPDATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["workloads"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 2,
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}

    def in_force():
        try:
            lab.api.request("PATCH", lab.api.path(*ref(probe)), PIN, "application/merge-patch+json", dryRun="All")
        except ApiError as error:
            return "webhook" in error.body

    rule = proxy.on("POST", "^/hook", times=None).answer(503, HTML)
    created = lab.api.create(kind | {"metadata": {"name": namespace}, "webhooks": [webhook]})
    try:
        wait_for(in_force, "the webhook to take effect")
        yield rule
    finally:
        lab.api.delete(*ref(created))


@both_ways
def test_a_patch_that_a_webhook_fails_is_not_retried_and_does_not_stop_the_sweep(lab, proxy, namespace, way):
    held = load_held(lab, namespace, 12)
    load_due(lab, namespace, 3)
    with failing_webhook(lab, proxy, held[0]):
        swept = sweep(way, settings(namespace), proxy.kubeconfig)
    assert (swept.error, swept.counts) == (None, {"terminating": 12, "deleted": 3})
    assert len(proxy.seen("PATCH")) == 12
    assert all(lab.api.get(*ref(each))["metadata"]["finalizers"] == [FINALIZER] for each in held)
    assert all(len(swept.records(each)) == 1 for each in held)


def test_a_webhook_that_hangs_is_waited_for_once_and_does_not_cut_the_rate(lab, proxy, namespace):
    held = load_held(lab, namespace, 4)  # too few answers for their latency to move the rate
    config = settings(namespace, pacing={"adaptive": True, "maxPerSecond": 16})
    with failing_webhook(lab, proxy, held[0]) as webhook:
        webhook.hang()
        with product.Daemon(config, proxy.kubeconfig) as daemon:
            assert daemon.wait_for_log("sweep_finished")["outcomes"] == {"terminating": 4}
            assert daemon.metric("delete_rate_limit") == 16
    assert len(proxy.seen("PATCH")) == 1
