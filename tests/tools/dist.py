"""`make dist`: the wheel, the source archive and the packaged chart."""

import subprocess
import sys
from pathlib import Path

from tests.deploy.chart import CHART, ROOT, quietly


def build(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-d", folder], cwd=ROOT, check=True)
    return quietly("helm", "package", CHART, "--destination", folder)


if __name__ == "__main__":
    print(build(Path(sys.argv[1]).absolute()), end="")
