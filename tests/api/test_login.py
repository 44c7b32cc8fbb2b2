"""A credential plugin that asks a person. It never answers, so no request is made."""

import os
import signal
import sys

from tests.lab.kubeconfigs import kubeconfig
from tests.lab.plugin import API_VERSION
from tests.lab.product import COMMAND
from tests.lab.terminal import Terminal

PROMPT = """
import os, sys, time
try:
    print(os.environ["KUBERNETES_EXEC_INFO"], "Password:", file=sys.stderr, flush=True)
    time.sleep(300)
except KeyboardInterrupt:
    time.sleep(0.05)
    sys.exit("echo is back on")
"""


def test_its_prompt_is_seen_while_the_report_goes_to_a_file_and_ctrl_c_lets_it_tidy_up(tmp_path):
    plugin = {"apiVersion": API_VERSION, "command": sys.executable, "args": ["-c", PROMPT]}
    args = ("run", "--once", "--kubeconfig", kubeconfig(tmp_path, "one", 1, {"exec": plugin}))
    with (tmp_path / "report").open("w") as report, Terminal(COMMAND, *args, stdout=report) as terminal:
        terminal.wait_for(r'"interactive": true.* Password:')
        os.killpg(terminal.child.pid, signal.SIGINT)
        assert terminal.wait() == 130
    assert "echo is back on" in terminal.text
