"""`make test-versions`: the tests of real Kueue on each version that people run, and the JobSet operator's rows."""

import argparse
import os
import subprocess
import sys

VERSIONS = ("v0.14.8", "v0.17.8", "v0.19.2")
TESTS = (
    "tests/kueue/test_matrix.py",
    "tests/kueue/test_history.py",
    "tests/kueue/test_diagnosis.py",
    "tests/tools/operators/matrix.py",
)

parser = argparse.ArgumentParser(prog="make test-versions ARGS=", description=__doc__)
parser.add_argument("versions", nargs="*", default=VERSIONS, metavar="VERSION")
failed = []
for version in parser.parse_args().versions:
    print(f"Kueue {version}", flush=True)
    # With CI set, a program that cannot be built is a failure and not a skip.
    environment = os.environ | {"KUEUE_LAB_VERSION": version, "CI": "true"}
    if subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-k", "not matrix.py or test_matrix.py or jobset", *TESTS],
        env=environment,
    ).returncode:
        failed.append(version)
sys.exit(f"Failed on: {', '.join(failed)}" if failed else 0)
