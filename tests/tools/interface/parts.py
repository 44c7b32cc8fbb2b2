"""The parts of a recording. Each can be made by itself."""

from tests.deploy.chart import CHART, ROOT
from tests.tools.interface import daemon, live, offline
from tests.tools.interface.brakes import brakes
from tests.tools.interface.chart import chart
from tests.tools.interface.history import history

_OF_THE_COMMAND = {
    "commands": offline.commands,
    "config": offline.config,
    "reports": offline.reports,
    "waits": offline.waits,
    "statuses": offline.refusals,
    "daemon": daemon.unconnected,
    "cluster": live.cluster,
    "history": history,
    "brakes": brakes,
}
PARTS = (*_OF_THE_COMMAND, "chart")


def record(part, checkout=ROOT):
    """The chart is the checkout's. The command is the one that the lab runs."""
    return set(chart(checkout / CHART.relative_to(ROOT)) if part == "chart" else _OF_THE_COMMAND[part]())
