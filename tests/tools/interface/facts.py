"""Turns documents into facts, and runs a checkout in place of the installed command."""

import json
import shlex
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.lab import product

DATA = Path(__file__).parents[2] / "data"
INPUTS = DATA / "compat"
_TYPES = {str: "text", bool: "a boolean", int: "a number", float: "a number", list: "a list", dict: "an object"}


def leaves(value, path=""):
    """Each dotted path with its value. A list's entries share one path, so that a new entry moves no other."""
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from leaves(inner, f"{path}.{key}" if path else key)
    elif isinstance(value, list) and value:
        for inner in value:
            yield from leaves(inner, f"{path}[]")
    else:
        yield path, value


def values(subject, document):
    return (f"{subject} {path} is {json.dumps(value)}" for path, value in leaves(document))


def fields(subject, document, path=""):
    """That each field is there, and its type. A null has none, so a field may gain a value where it had none."""
    if path:
        yield f"{subject} has {path}"
        if document is not None:
            yield f"{subject} has {path} as {_TYPES[type(document)]}"
    if isinstance(document, dict):
        for key, inner in document.items():
            yield from fields(subject, inner, f"{path}.{key}" if path else key)
    elif isinstance(document, list):
        for inner in document:
            yield from fields(subject, inner, f"{path}[]")


def columns(subject, csv):
    header = csv.partition("\n")[0].split(",")
    return (f"{subject} has {column} as column {number}" for number, column in enumerate(header, start=1))


def only(document, *keys):
    return {key: document[key] for key in keys if key in document}


@contextmanager
def running_source(folder):
    """Within this, the lab runs the package `kueue_gc` that is in the folder."""
    assert (folder / "kueue_gc").is_dir(), f"{folder} has no kueue_gc"
    with tempfile.TemporaryDirectory(prefix="kueue-gc-interface-") as scratch:
        command = Path(scratch) / "kueue-gc"
        installed = shlex.quote(str(product.COMMAND))
        command.write_text(f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(folder))} exec {installed} "$@"\n')
        command.chmod(0o700)
        with mock.patch.object(product, "COMMAND", command):
            yield
