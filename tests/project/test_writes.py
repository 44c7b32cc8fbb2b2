"""Only the gate can change the cluster."""

import ast
from pathlib import Path

import kueue_gc

SOURCE = Path(kueue_gc.__file__).parent
WRITES = {"POST", "PUT", "PATCH", "DELETE"}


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
        ("api/http.py", "POST"),  # to Slack or an OIDC issuer, not to the cluster
    }
