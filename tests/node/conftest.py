"""Each file gets a node of its own, so that it can run alone. Its KUEUE_CONFIG and RESTRICTED go to node_lab."""

import pytest

from tests.lab.node.cluster import node_lab
from tests.lab.tools import Unavailable


@pytest.fixture(scope="module")
def node(request):
    settings = vars(request.module)
    try:
        with node_lab(settings.get("KUEUE_CONFIG"), settings.get("RESTRICTED", False)) as node:
            yield node
    except Unavailable as reason:
        # These tests run only when they are asked for, so a skip would pass for a success.
        pytest.fail(f"the node cannot start: {reason}", pytrace=False)
