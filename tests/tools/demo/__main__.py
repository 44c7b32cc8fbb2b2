import sys
import tempfile
import textwrap
from pathlib import Path

import yaml

from tests.lab.api import ref
from tests.lab.control_plane import Lab
from tests.lab.product import Daemon, run
from tests.lab.tools import Unavailable
from tests.tools.demo import month, preemption
from tests.tools.demo.cluster import POLICY, populate

PAGE = Path(__file__).parents[3] / "demo-usage.html"
COUNTERS = ("workloads_deleted_total", "reclaimed_bytes_total", "finalizers_released_total")


def step(title, text=""):
    heading = f"\033[1m== {title}\033[0m" if sys.stdout.isatty() else f"== {title}"
    print(f"\n{heading}\n{textwrap.indent(text, '   ')}".rstrip(), flush=True)


def show(lab, policy, title, *args, status=0):
    result = run(*args, config=policy, kubeconfig=lab.kubeconfig)
    step(title, f"$ kueue-gc {' '.join(args)}\n{result.stdout}")
    if result.status != status:
        sys.exit(f"It ended with status {result.status}:\n{result.stderr}")


def versions(lab, kind):
    return {ref(each): each["metadata"]["resourceVersion"] for each in lab.api.list(kind)}


def watch_a_preemption(lab, policy):
    def recorded():
        found = run("history", f"research/{preemption.NAME}", "-o", "json", config=policy)
        return found.status == 0 and found.json["workloads"][0]["outcome"] == "succeeded"

    step("The daemon, in a dry run, records a job that is preempted and resumes", "$ kueue-gc run")
    with Daemon(yaml.safe_load(policy), lab.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished", timeout=300)
        preemption.play(lab)
        daemon.wait_for(recorded, "the job's record")
        daemon.terminate()
    print("   This control plane has no Kueue, so the demo played its part, with the dates of two days ago.")


def demo(lab, policy):
    _, namespace, name = ref(populate(lab))
    jobs, workloads = versions(lab, "Job"), versions(lab, "Workload")
    step(f"It holds {len(workloads)} Workloads and {len(jobs)} Jobs. This is the policy", policy)
    show(lab, policy, "The dry run", "report")
    show(lab, policy, "One that stays, although it is Finished", "explain", f"{namespace}/{name}")
    show(lab, policy, "The audit of the queues", "audit", status=3)

    watch_a_preemption(lab, policy)
    jobs, workloads = versions(lab, "Job"), versions(lab, "Workload")

    step("The daemon, armed", "$ kueue-gc run --no-dry-run")
    with Daemon(yaml.safe_load(policy), lab.kubeconfig, args=["--no-dry-run"]) as daemon:
        sweep = daemon.wait_for_log("sweep_finished", timeout=300)
        print(f"   {sweep['due']} were due, and the sweep took {sweep['seconds']:.1f} s. Each leaves a record:")
        print("   " + next(line for line in daemon.stderr.splitlines() if "workload_deleted" in line))
        lines = daemon.get("/metrics")[1].splitlines()
        counters = [line for line in lines if line.removeprefix("kueue_gc_").startswith(COUNTERS)]
        step("Its counters", "\n".join([f"$ curl http://{daemon.address}/metrics", *counters]))
        counted = daemon.metric("workloads_deleted_total")
        daemon.terminate()

    gone = len(workloads.keys() - versions(lab, "Workload").keys())
    unchanged = len(jobs.items() & versions(lab, "Job").items())
    written = {each.resource for each in lab.audit.requests() if each.is_write}
    step(
        "The proof, from the API server",
        f"{gone} Workloads are gone, and the counters say {counted:.0f}.\n"
        f"{unchanged} of {len(jobs)} Jobs have the same resourceVersion as before.\n"
        f"Its audit log shows writes to: {', '.join(sorted(written))}.",
    )
    if (gone, counted, unchanged, written) != (sweep["due"], gone, len(jobs), {"workloads"}):
        sys.exit("That is not as it should be.")

    show(lab, policy, "A Workload that it deleted is not forgotten", "history", f"research/{preemption.NAME}")
    show(lab, policy, "Nor are the hours of all the others", "usage", "--since", "7d")
    show(lab, policy, "What the preemption cost, at most", "usage", "--since", "7d", "--breakdown", "--by", "namespace")


def show_a_month(lab, store):
    month.make_store(store)
    config = {"history": {"url": store}}
    title = "Should quota move? That takes weeks to show, so this is a made-up month of three queues in a cohort"
    show(lab, config, title, "usage", *month.PERIOD, "--breakdown")
    args = ("usage", *month.PERIOD, "--by", "label:team", "-o", "html")
    page = run(*args, config=config)
    if page.status:
        sys.exit(f"The page ended with status {page.status}:\n{page.stderr}")
    PAGE.write_text(page.stdout, encoding="utf-8")
    step("The same as pictures", f"$ kueue-gc {' '.join(args)}\nOpen {PAGE.as_uri()}")


step("Starting a throwaway etcd and kube-apiserver on 127.0.0.1 (the first time, they are installed)")
try:
    with Lab() as lab, tempfile.TemporaryDirectory(prefix="kueue-gc-demo-") as folder:
        demo(lab, POLICY.format(store=f"{folder}/history.db"))
        show_a_month(lab, f"{folder}/month.db")
except Unavailable as reason:
    sys.exit(f"The demo cannot run: {reason}")
except KeyboardInterrupt:
    sys.exit(130)
