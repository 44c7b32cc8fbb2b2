"""Runs the tests that need no cluster in another environment than the locked one.

python -m tests.tools.environments lowest [PYTEST ARGS]   # the oldest dependencies that pyproject.toml allows
python -m tests.tools.environments newest [PYTEST ARGS]   # the locked versions on the newest Python that is supported
"""

import argparse
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from tests.lab.tools import tool

ROOT = Path(__file__).parents[2]
_UV = Path(sys.executable).parent / "uv"
_ONLY_FOR_LINTING = ("import-linter", "mypy", "ruff", "types-PyYAML", "uv")


def _uv(*args):
    subprocess.run([_UV, "--quiet", *args], cwd=ROOT, check=True)


def _pins(file):
    """By name. The hashes are left out, since they would be needed for every package or none."""
    return {name: pin.strip() for pin, name in re.findall(r"(?m)^(([-\w.]+)==[^\\\n]+)", file.read_text())}


def install(venv, lowest):
    _uv("venv", "--python", sys.executable if lowest else tool("python3.13"), venv)
    into = ("--python", venv / "bin" / "python")
    runtime = ROOT / "requirements.txt"
    if lowest:
        runtime = venv / "lowest.txt"
        _uv("pip", "compile", *into, "--resolution", "lowest-direct", "pyproject.toml", "--output-file", runtime)
    dev = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["dev"]
    testing = [
        pin
        for name, pin in _pins(ROOT / "requirements-dev.txt").items()
        if name in dev and name not in _ONLY_FOR_LINTING
    ]
    _uv("pip", "install", *into, *_pins(runtime).values(), *testing)
    _uv("pip", "install", *into, "--no-deps", "--no-build-isolation", "--editable", ".")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("environment", choices=("lowest", "newest"))
    args, for_pytest = parser.parse_known_args()
    with tempfile.TemporaryDirectory(prefix=f"kueue-gc-{args.environment}-") as folder:
        venv = Path(folder) / "venv"
        install(venv, args.environment == "lowest")
        pytest = ("-m", "pytest", "--fast", "-q", "-rfE", "-p", "no:cacheprovider", "--basetemp", Path(folder) / "tmp")
        return subprocess.run([venv / "bin" / "python", *pytest, *for_pytest], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main())
