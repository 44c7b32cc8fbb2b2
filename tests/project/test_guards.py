"""What can be told of the guards from the source alone. `make guards` does the rest."""

import ast

import pytest

from tests.tools.guards.table import GUARDS, ROOT, SOURCE

WRITES = {"POST", "PUT", "PATCH", "DELETE"}


@pytest.mark.parametrize("guard", GUARDS, ids=lambda guard: guard.name)
def test_each_guard_is_still_where_make_guards_looks_for_it(guard):
    source = (SOURCE / guard.file).read_text()
    assert ast.dump(ast.parse(guard.remove_from(source))) != ast.dump(ast.parse(source))
    assert (ROOT / guard.tests).is_file()


def test_write_methods_appear_only_in_the_gate():
    found = {
        (path.relative_to(SOURCE).as_posix(), node.value)
        for path in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in WRITES
    }
    assert {method for file, method in found if file == "cluster/gate.py"} == WRITES
    assert {each for each in found if each[0] != "cluster/gate.py"} <= {
        ("api/access.py", "POST"),  # doctor's access reviews, which store nothing
        ("web/request.py", "POST"),  # to Slack or an OIDC issuer, not to the cluster
    }
