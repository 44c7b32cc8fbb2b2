"""Each file gets a node of its own, so that a file can run alone, and can configure Kueue in KUEUE_CONFIG."""

import pytest

from tests.lab.node.cluster import node_lab
from tests.lab.tools import Unavailable


@pytest.fixture(scope="module")
def node(request):
    try:
        with node_lab(getattr(request.module, "KUEUE_CONFIG", None)) as node:
            yield node
    except Unavailable as reason:
        # These tests run only when they are asked for, so a skip would pass for a success.
        pytest.fail(f"the node cannot start: {reason}", pytrace=False)
