"""The node lab itself."""

from pathlib import Path

from tests.deploy.chart import quietly


def test_a_job_is_admitted_and_runs_as_a_user_who_is_nobody_on_the_machine(node):
    team = node.kueue.tenant({"nvidia.com/gpu": 8})
    job = node.submit_job(team, "train", "cat /proc/self/uid_map", requests={"nvidia.com/gpu": "8"})

    node.kueue.workload_of(job, "Finished", timeout=180)

    assert quietly("kubectl", "logs", "-n", team, "job/train", lab=node.lab).split() == ["0", "100000", "70000"]


def test_the_node_has_no_route_to_the_outside(node):
    routes = Path("/proc/thread-self/net/route").read_text().splitlines()[1:]

    assert {route.split()[0] for route in routes} <= {"cni0"}
