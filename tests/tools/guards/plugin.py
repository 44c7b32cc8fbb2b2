"""A pytest plugin that makes the tests run the copy of the source that PYTHONPATH names."""

import os
import shlex
from pathlib import Path

import kueue_gc
from tests.lab import product


def pytest_configure():
    copy = Path(os.environ["PYTHONPATH"])
    assert Path(kueue_gc.__file__).is_relative_to(copy)
    # The lab hands the product almost none of the environment, so a script has to pass this on.
    command = copy / "kueue-gc"
    command.write_text(
        f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(copy))} exec {shlex.quote(str(product.COMMAND))} "$@"\n'
    )
    command.chmod(0o700)
    product.COMMAND = command
