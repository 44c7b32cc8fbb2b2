"""What the daemon says of a reload."""

from tests.lab import objects
from tests.lab.product import Daemon

DAY = 86400


def test_a_reload_logs_its_keys_and_what_it_makes_due_before_that_is_deleted(lab, proxy, namespace):
    lab.load(
        objects.finished_job(namespace, f"run-{days}", days * DAY, labels={"tier": str(days)}) for days in (2, 3, 4, 9)
    )

    def config(ttl, secret="s3cr3t-1", rules=(), **more):
        return {
            "schedule": "0 3 29 2 *",
            "scope": {"namespaces": [namespace]},
            "retention": {"afterFinished": ttl, "rules": list(rules)},
            "audit": {"enabled": False},
            "slack": {"webhookUrl": f"http://127.0.0.1:1/{secret}"},
        } | more

    def reload(new):
        count = len(daemon.logs("config_reloaded")) + 1
        daemon.write_config(new)
        effect = daemon.wait_for_log("reload_effect", count=count)
        changed = daemon.wait_for_log("config_reloaded", count=count)["changed"]
        return changed, effect["newly_due"], effect["newly_spared"]

    with Daemon(config("7d"), proxy.kubeconfig) as daemon:
        daemon.wait_for_log("sweep_finished")
        assert reload(config("60h", "s3cr3t-2")) == (["retention.afterFinished", "slack.webhookUrl"], 2, 0)
        assert (len(daemon.logs("sweep_finished")), len(proxy.seen("GET", "/workloads$"))) == (1, 1)

        # The rule reads a label that the watches have not kept.
        rule = {"name": "gold", "match": {"selector": "tier=9"}, "afterFinished": "never"}
        armed = config("1m", "s3cr3t-2", [rule], dryRun=False, schedule="1h")
        assert reload(armed) == (["dryRun", "schedule", "retention.afterFinished", "retention.rules"], 1, 1)
        daemon.wait_for_log("workload_deleted", count=3)
        events = [each["event"] for each in daemon.logs()]
        assert "reload_effect" not in events[events.index("workload_deleted") :]

        proxy.on("GET", "/workloads$", times=None).answer(403)
        assert reload(armed | {"scope": {"namespaces": ["default"]}}) == (["scope.namespaces"], None, None)
        assert "s3cr3t" not in daemon.stderr
