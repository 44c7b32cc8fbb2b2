"""A kubeconfig for tests that make no request, and so need no lab."""

import yaml


def kubeconfig(folder, name, port, user=None):
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://127.0.0.1:{port}"}}],
        "users": [{"name": name, "user": user or {"token": "s3cr3t"}}],
    }
    (folder / name).write_text(yaml.safe_dump(config))
    return folder / name
