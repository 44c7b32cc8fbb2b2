"""Loads the cluster that was captured from real Kueue into a lab."""

import json
from pathlib import Path

from tests.lab.api import ref

_FILE = Path(__file__).parents[1] / "data" / "cluster.json"


def load_captured_cluster(lab):
    """That cluster had no kubelet, so no pod was ever ready. Here its admitted jobs report that they run."""
    captured = json.loads(_FILE.read_text())["items"]
    for each in captured:
        status = each.get("status", {})
        conditions = {entry["type"]: entry for entry in status.get("conditions", ())}
        if each["kind"] == "Job" and status.get("active"):
            status["ready"] = status["active"]
        elif "PodsReady" in conditions and status.get("admission") and "Finished" not in conditions:
            conditions["PodsReady"] |= {"status": "True", "reason": "Started"}
    lab.load(each for each in captured if not lab.api.find(*ref(each)))
