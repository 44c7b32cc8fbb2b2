import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from tests.tools.guards.table import GUARDS, ROOT, SOURCE


def failing_tests(guards, changed):
    """Runs these guards' tests on a copy of the source with the `changed` files, and names those that fail."""
    with tempfile.TemporaryDirectory(prefix="kueue-gc-guards-") as name:
        copy = Path(name).resolve()
        shutil.copytree(SOURCE, copy / SOURCE.name)
        for file, source in changed.items():
            compile(source, file, "exec")  # a syntax error would fail any test
            (copy / SOURCE.name / file).write_text(source)
        command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.tools.guards.plugin", "-p", "no:cacheprovider"]
        command += [f"--junitxml={copy / 'junit.xml'}", "-k", " or ".join(f"({each.keywords})" for each in guards)]
        command += ["--exitfirst"] if changed else []
        command += sorted({each.tests for each in guards})
        env = os.environ | {"PYTHONPATH": str(copy)}
        run = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
        cases = list(ElementTree.parse(copy / "junit.xml").iter("testcase")) if run.returncode in (0, 1) else []
    # A test that was skipped, or whose fixture broke, has shown nothing about a guard.
    if not cases or any(case.find(tag) is not None for case in cases for tag in ("error", "skipped")):
        sys.exit(f"the tests could not run:\n{run.stdout[-3000:]}{run.stderr[-1000:]}")
    return [case.get("name") for case in cases if case.find("failure") is not None]


def main():
    known = {guard.name: guard for guard in GUARDS}
    parser = argparse.ArgumentParser(prog="make guards", description="Removes each guard, and expects a test to fail.")
    parser.add_argument("names", nargs="*", metavar="GUARD", help=f"only these, of: {', '.join(known)}")
    parser.add_argument("--find", action="store_true", help="only check that each guard's text is in the source")
    arguments = parser.parse_args()
    names = arguments.names or list(known)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no guard {unknown[0]}; choose from {', '.join(known)}")
    try:
        without = {known[name]: known[name].remove_from((SOURCE / known[name].file).read_text()) for name in names}
    except LookupError as error:
        sys.exit(str(error))
    if arguments.find:
        return

    if failed := failing_tests(without, {}):
        sys.exit(f"with every guard in place, these fail already: {', '.join(failed)}")
    print("With every guard in place, their tests pass.", flush=True)
    unnoticed = []
    for guard, source in without.items():
        failed = failing_tests([guard], {guard.file: source})
        verdict = f"{failed[0]} failed" if failed else "NO TEST FAILED"
        print(f"without {guard.name:<21} {verdict}", flush=True)
        unnoticed += [] if failed else [guard.name]
    if unnoticed:
        sys.exit(f"no test notices the removal of: {', '.join(unnoticed)}")
    print(f"Each of the {len(without)} removals failed a test.")


if __name__ == "__main__":
    main()
