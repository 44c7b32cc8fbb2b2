"""Runs helm, kubectl and kustomize away from this user's own settings."""

import json
import subprocess
import tempfile
from pathlib import Path

import yaml

from tests.lab.product import Result, environment
from tests.lab.tools import tool

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm" / "kueue-gc"
NAME = "kueue-gc"
WITH_HISTORY_API = {"history": {"persistence": {"enabled": True}}, "historyApi": {"enabled": True}}


def attempt(program, *args, lab=None, stdin=""):
    with tempfile.TemporaryDirectory(prefix="kueue-gc-tool-") as home:
        env = environment(home, {"KUBECONFIG": lab.admin_kubeconfig} if lab else None)
        done = subprocess.run([tool(program), *args], input=stdin, env=env, capture_output=True, text=True)
    return Result(done.returncode, done.stdout, done.stderr)


def quietly(program, *args, **options):
    """Its output. It must succeed with nothing on stderr, which is where the API server's warnings go."""
    result = attempt(program, *args, **options)
    assert (result.status, result.stderr) == (0, ""), f"{program} {args}:\n{result.stdout}{result.stderr}"
    return result.stdout


def template_args(*flags, release=NAME, namespace=NAME):
    """For helm, with the values on stdin."""
    return "template", release, CHART, "--namespace", namespace, "--values", "-", *flags


def render(values=None, *flags, **names):
    return documents(quietly("helm", *template_args(*flags, **names), stdin=json.dumps(values or {})))


def install(lab, namespace, values=None, *flags):
    """Installs or upgrades the release, and gives helm's output."""
    args = "upgrade", "--install", NAME, CHART, "--namespace", namespace, "--values", "-", *flags
    return quietly("helm", *args, lab=lab, stdin=json.dumps(values or {}))


def uninstall(lab, namespace):
    quietly("helm", "uninstall", NAME, "--namespace", namespace, "--ignore-not-found", lab=lab)


def documents(text):
    return [each for each in yaml.safe_load_all(text) if each]


def only(objects, kind):
    (found,) = (each for each in objects if each["kind"] == kind)
    return found
