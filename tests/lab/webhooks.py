"""Kueue and the operators run outside the cluster, so the lab points their webhooks at loopback ports."""

import base64

import urllib3
import yaml

YAML = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def client_config(port, certificates, path):
    """`certificates` is a folder from write_certificates."""
    authority = base64.b64encode((certificates / "ca.crt").read_bytes()).decode()
    return {"url": f"https://127.0.0.1:{port}{path}", "caBundle": authority}


def register(api, prefix, manifest, port, certificates, selectors):
    """Applies the configurations in a manifest file. Each webhook also gets the fields in selectors(webhook)."""
    for configuration in yaml.load_all(manifest.read_text(), YAML):
        configuration["metadata"]["name"] = f"{prefix}-{configuration['metadata']['name']}"
        for webhook in configuration["webhooks"]:
            path = webhook["clientConfig"]["service"]["path"]
            webhook.update(selectors(webhook), clientConfig=client_config(port, certificates, path))
        api.apply(configuration)


def is_ready(health_address):
    try:
        return urllib3.request("GET", f"http://{health_address}/readyz", retries=False, timeout=5).status == 200
    except urllib3.exceptions.HTTPError:
        return False
