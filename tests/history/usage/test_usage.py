"""The arithmetic of usage, against figures that are worked out here, and against the store's own SQL view."""

from zoneinfo import ZoneInfo

import msgspec
import pytest

from kueue_gc.core.durations import parse_time
from kueue_gc.core.errors import ConfigError
from kueue_gc.core.selectors import parse_selector
from kueue_gc.history.records.record import Amount, Period, Reservation, Shrink, Stop
from kueue_gc.history.usage.result import Usage
from tests.history.stores import GIB, GPU, HOUR, START, at, fill, gpus, ledger, make_record, ran, sql
from tests.history.usage.usage_of import column, give_quota, quota, usage_of

SHRINKS = make_record("a/shrinks", ran(0, 3, gpus(3), shrinks=(Shrink(at(1), gpus(2)), Shrink(at(2), gpus(1)))))
VICTIM = make_record(
    "a/victim", ran(1, 3, ended_by="Preempted"), ran(25, 26, gpus(4, "h100")), evictions={"Preempted": 1}
)
ALL_THE_TIME = [(at(0), at(100))]


@pytest.fixture
def usage(tmp_path):
    """Gives the usage of some records. The two databases are compared in test_properties.py."""

    def usage(records, *by, **request):
        fill(url := str(tmp_path / "history.db"), records, recorded=[(at(0), at(50))])
        return usage_of(url, *by, **request)

    return usage


@pytest.mark.parametrize(
    ("one", "since", "until", "hours"),
    [
        (VICTIM, 0, 100, 20),
        (VICTIM, 2, 25.5, 10),
        (VICTIM, 3, 25, 0),
        (SHRINKS, 0, 100, 6),
        (SHRINKS, 0.5, 1.5, 2.5),
        (make_record("a/runs", ran(48, None)), 0, 100, 16),
        (make_record("a/left-the-scope", ran(0, None), unwatched_since=at(1)), 0, 100, 8),
    ],
)
def test_each_run_is_clipped_to_the_period(usage, one, since, until, hours):
    assert usage([one], since=since, until=until).total.of("hours", GPU) == hours


def test_bytes_count_in_gib_hours_and_each_resource_under_its_own_flavor(usage):
    amounts = (Amount("cpu", "spot", 0.5), Amount(GPU, "a100", 1), Amount("hugepages-2Mi", "spot", 4 * GIB))
    found = usage([make_record("a/b", ran(0, 2, amounts))], "flavor")
    assert column(found, "hours") == {"spot": {"cpu": 1, "hugepages-2Mi": 8}, "a100": {GPU: 2}}
    assert column(found, "workloads") == {"spot": 1, "a100": 1}


def test_gpu_memory_is_in_bytes_by_its_name_in_kueues_docs_or_by_its_suffix_and_not_otherwise(usage):
    sizes = {"gpu.memory": 80 * GIB, "example.com/gpu-memory": 40 * GIB, "x.io/vram": 8 * GIB, "x.io/gpumem": 3000}
    amounts = tuple(Amount(name, "a100", size) for name, size in sizes.items())
    found = usage([make_record("a/b", ran(0, 1, amounts), byte_resources=("x.io/vram",))])
    assert found.total.hours == {"gpu.memory": 80, "example.com/gpu-memory": 40, "x.io/vram": 8, "x.io/gpumem": 3000}


def test_a_wait_and_an_eviction_count_on_the_day_that_they_ended(usage):
    found = usage([VICTIM], "day")
    assert column(found, "wait_p50_seconds") == {"2026-03-02": HOUR, "2026-03-03": 22 * HOUR}
    assert [row.eviction_reasons for row in found.rows] == [{"Preempted": 1}, {}]
    assert found.total.figures["workloads"] == 1


def test_an_unseen_run_is_estimated_and_gives_no_wait(usage):
    unseen = ran(1, 2, gpus(8, None), ended_by=None, estimated=True, unseen=True)
    figures = usage([make_record("a/b", unseen, ran(2, 5), evictions={"Preempted": 2})]).total.figures
    assert (figures["hours"], figures["estimated_hours"], figures["evicted_hours"]) == ({GPU: 32}, {GPU: 8}, {GPU: 8})
    assert (figures["evictions"], figures["wait_p50_seconds"]) == (2, None)


def test_percentiles_are_by_nearest_rank(usage):
    figures = usage([make_record(f"a/n{n}", ran(n, 30)) for n in range(20, 0, -1)]).total.figures
    assert (figures["wait_p50_seconds"], figures["wait_p95_seconds"]) == (10 * HOUR, 19 * HOUR)


def test_a_wait_leaves_out_the_time_in_which_the_workload_was_stopped(usage):
    weekend = ran(41, 42, stops=(Stop(at(1), at(40.5), "scaled down"),))
    figures = usage([make_record("a/b", ran(0, 1, ended_by="OnHold", stops=()), weekend)]).total.figures
    assert (figures["wait_p95_seconds"], figures["evictions"], figures["evicted_hours"]) == (HOUR / 2, 0, {})


def test_a_job_that_never_started_counts_once_on_the_last_day_that_it_waited_and_has_the_longest_wait(usage):
    records = [
        make_record("a/starves", created=1),
        make_record("a/quick", ran(2, 3), created=2),
        make_record("a/late", ran(45, 46), created=20),
    ]
    found = usage(records, "day", "flavor", until=40)
    assert column(found, "not_started") == {("2026-03-02", "a100"): 0, ("2026-03-03", None): 2}
    assert column(found, "longest_wait_seconds") == {("2026-03-02", "a100"): 0, ("2026-03-03", None): 39 * HOUR}
    assert (found.total.figures["wait_p95_seconds"], found.total.figures["workloads"]) == (0, 1)


def test_a_job_that_never_reserved_quota_counts_for_the_cluster_queue_that_its_local_queue_led_to(usage):
    records = [
        make_record("a/ran", ran(0, 1)),
        make_record("a/starves"),
        make_record("a/other", local_queue="other"),
        make_record("b/starves"),
    ]
    records += [make_record(f"c/{queue}", ran(0, 1, cluster_queue=queue)) for queue in ("old", "new")] + [
        make_record("c/either")
    ]
    assert column(usage(records, "clusterQueue"), "not_started") == {"gpu": 1, "new": 0, "old": 0, None: 3}
    assert column(usage(records, "namespace", only={"queues": ("gpu",)}), "not_started") == {"a": 1}


@pytest.mark.parametrize(("now", "warned"), [(98, True), (99.99, False), (100, False)])
def test_a_period_that_is_nearly_over_has_a_warning_that_it_is_not(usage, now, warned):
    found = usage([make_record("a/b", ran(0, 1))], "namespace", now=now)
    assert any("not over" in each for each in found.warnings) == warned


def test_a_multikueue_job_that_waits_counts_once_and_its_copies_are_not_unstarted_jobs(url):
    fill(url, [make_record("waits/job"), make_record("ran/job", ran(1, 2, delegated_to="east"))], recorded=ALL_THE_TIME)
    copies = [
        make_record("waits/job", uid="1", worker_copy=True),
        make_record("ran/job", uid="2", worker_copy=True, ended_at=at(1)),
    ]
    fill(url, copies, "west", ALL_THE_TIME)
    assert column(usage_of(url, "cluster", "namespace"), "not_started") == {("prod", "ran"): 0, ("prod", "waits"): 1}


def test_a_run_whose_pods_are_all_done_is_no_workload_of_a_null_flavor(usage):
    done = make_record("a/b", ran(0, 2, shrinks=(Shrink(at(1), ()),)))
    assert column(usage([done], "flavor"), "workloads") == {"a100": 1, None: 0}


def test_each_run_counts_for_its_own_local_queue_also_under_a_filter(usage):
    runs = ran(0, 1, ended_by="Preempted", local_queue="day"), ran(2, 5, local_queue="night")
    moved = [make_record("a/b", *runs, local_queue="night")]
    assert column(usage(moved, "localQueue"), "hours", GPU) == {"day": 8, "night": 24}
    assert column(usage(moved, "localQueue", only={"queues": ("day",)}), "hours", GPU) == {"day": 8}


def test_retries_of_an_admission_check_are_no_evictions_and_their_quota_was_only_reserved(usage):
    retried = {"evictions": {"AdmissionCheck": 3}, "check_retries": 3}
    lost = (Reservation(at(0), at(1), "gpu", "main", gpus(8)),)
    waiting = (Reservation(at(47), None, "gpu", "main", gpus(2)),)
    records = [
        make_record("ran/b", ran(4, 5, reserved_at=at(3.5)), reservations=lost, **retried),
        make_record("waits/b", reservations=waiting, **retried),
    ]
    found = usage(records, "namespace")
    assert (column(found, "evictions"), column(found, "check_retries")) == (
        {"ran": 0, "waits": 0},
        {"ran": 3, "waits": 3},
    )
    assert column(found, "reserved_hours", GPU) == {"ran": 12, "waits": 6}
    assert (column(found, "hours", GPU), column(found, "workloads")) == ({"ran": 8, "waits": 0}, {"ran": 1, "waits": 0})


def test_what_was_not_recorded_is_null_and_not_zero(usage):
    known = ran(0, 4, reserved_at=at(0), unready=(Period(at(0), at(1)),))
    found = usage([make_record("old/b", ran(0, 1)), make_record("new/b", known, check_retries=0)], "namespace")
    assert column(found, "unready_hours") == {"old": None, "new": {GPU: 8}}
    assert column(found, "reserved_hours") == {"old": None, "new": {}}
    assert column(found, "check_retries") == {"old": None, "new": 0}
    assert found.partly_recorded == ["check_retries", "reserved_hours", "unready_hours"]


def test_days_follow_the_time_zone_even_when_its_clocks_change(usage):
    start = (parse_time("2026-03-28T22:00:00Z") - START) / HOUR
    records = [make_record("a/b", ran(start, start + 26, gpus(1)))]
    assert column(usage(records, "month", "day", until=1000, zone=ZoneInfo("Europe/Berlin")), "hours", GPU) == {
        ("2026-03", "2026-03-28"): 1, ("2026-03", "2026-03-29"): 23, ("2026-03", "2026-03-30"): 2,
    }  # fmt: skip


def test_a_requested_gpu_that_was_not_granted_is_named(usage):
    credits = (Amount("example.com/credits", "a100", 80),)
    requests = {GPU: 8, "vpc.amazonaws.com/efa": 1, "amd.com/gpu": 0}
    (warning,) = usage([make_record("a/b", ran(0, 1, credits), requests=requests)], until=50).warnings
    assert warning.startswith("Some runs asked for nvidia.com/gpu and were granted none")


@pytest.mark.parametrize(
    ("amounts", "lead"),
    [
        ({GPU: 8, "vpc.amazonaws.com/efa": 32, "cpu": 96}, GPU),
        ({GPU: 1, "example.com/gpu-memory": 80 * GIB, "nvidia.com/gpumem": 3000, "nvidia.com/gpucores": 50}, GPU),
        ({GPU: 1, "google.com/tpu": 4, "rdma/hca_shared_devices_a": 63, "nvidia.com/mlnxnics": 9}, "google.com/tpu"),
        ({"aws.amazon.com/neuroncore": 2, "example.com/licence": 9}, "aws.amazon.com/neuroncore"),
        ({"nvidia.com/mig-1g.5gb": 1, "example.com/credits": 9}, "nvidia.com/mig-1g.5gb"),
        ({GPU: 8, "nvidia.com/mig-1g.5gb": 14}, GPU),
        ({"gpu.intel.com/i915": 1, "gpu.intel.com/tiles": 2, "gpu.intel.com/millicores": 500}, "gpu.intel.com/i915"),
        ({"example.com/default-gpu": 1, "example.com/roce": 4, "cpu": 9}, "example.com/default-gpu"),
        ({"example.com/fpga": 1, "cpu": 9}, "example.com/fpga"),
        ({"vpc.amazonaws.com/efa": 32, "cpu": 1, "memory": GIB}, "cpu"),
        ({}, None),
    ],
)
def test_the_lead_resource_is_the_accelerator_that_people_count(usage, amounts, lead):
    granted = tuple(Amount(name, "a100", amount) for name, amount in amounts.items())
    assert usage([make_record("a/b", ran(0, 1, granted))]).pick_resource(None) == lead


def test_records_that_were_created_too_early_can_be_left_out(usage):
    records = [
        make_record("a/waits"),
        make_record("a/old", ran(0, 9)),
        make_record("a/older", ran(2, 9), created=2),
        make_record("a/new", ran(5, 6), created=5),
    ]
    total = usage(records, since=1, only={"created_since": at(3)}).total
    assert (total.hours, total.figures["not_started"]) == ({GPU: 8}, 0)


def test_a_request_can_bound_the_number_of_rows(usage):
    assert len(usage([VICTIM], "day", most_rows=3).rows) == 2
    with pytest.raises(ConfigError, match="that is over 2 rows"):
        usage([VICTIM], "day", most_rows=2)


def hours_in_the_view(url):
    rows = sql(url, "SELECT cluster, namespace, sum(amount * (ended_at - started_at)) FROM allocations GROUP BY 1, 2")
    return {(cluster, namespace): seconds / HOUR for cluster, namespace, seconds in rows}


def test_usage_and_the_sql_view_count_each_run_once_and_no_further_than_it_was_recorded(url):
    def delegated(name):
        return make_record(f"{name}/job", ran(0, 1, delegated_to="worker"))

    records = [
        SHRINKS,
        VICTIM,
        make_record("open/job", ran(8, None)),
        make_record("a/variant", ran(0, 9), variant=True),
    ]
    fill(url, [*records, delegated("both"), delegated("alone"), delegated("lost")], recorded=[(at(0), at(10))])
    copies = [
        make_record("both/job", ran(0, 1), uid="1", worker_copy=True),
        make_record("lost/job", uid="2", worker_copy=True),
    ]
    fill(url, copies, "worker", recorded=ALL_THE_TIME)
    expected = {
        ("prod", "a"): 26,
        ("prod", "open"): 16,
        ("prod", "alone"): 8,
        ("prod", "lost"): 8,
        ("worker", "both"): 8,
    }
    found = usage_of(url, "cluster", "namespace")
    assert column(found, "hours", GPU) == expected == hours_in_the_view(url)
    assert found.warnings == ["Nobody was recording cluster prod from 2026-03-02T10:00:00Z to 2026-03-06T04:00:00Z."]


def test_a_multikueue_job_has_the_managers_wait_and_the_winners_hours_and_never_a_losers(url):
    second = 1 / HOUR

    def copy(name, cluster, start, end, **run):
        created = {"created": start, "uid": f"{name}-{cluster}-{start}", "worker_copy": True}
        fill(url, [make_record(f"{name}/job", ran(start, end, **run), **created)], cluster, ALL_THE_TIME)

    sent = {"delegated_to": "east"}
    first, again = ran(10, 12, ended_by="Preempted", **sent), ran(15, 16, **sent)
    managers = [make_record(f"{name}/job", ran(10, 20, **sent)) for name in ("won", "only-loser", "all")]
    fill(url, [*managers, make_record("twice/job", first, again)], recorded=ALL_THE_TIME)
    for name in ("won", "all"):
        copy(name, "east", 10 - second, 20 - second)
    for name in ("only-loser", "all"):
        copy(name, "west", 10 - second, 10 + second, ended_by="Deleted")
    copy("twice", "east", 10, 12, ended_by="Deleted")

    found = usage_of(url, "cluster", "namespace")
    hours = {("east", "won"): 80, ("prod", "only-loser"): 80, ("east", "all"): 80}
    hours |= {("east", "twice"): 16, ("prod", "twice"): 8}
    assert column(found, "hours", GPU) == hours == hours_in_the_view(url)
    assert column(found, "wait_p50_seconds") == dict.fromkeys(hours, 10 * HOUR) | {("prod", "twice"): 3 * HOUR}
    assert usage_of(url, only={"clusters": ("prod",)}, own_runs=True).total.hours == {GPU: 264}


def test_usage_says_when_records_were_pruned_or_a_label_was_never_recorded(url):
    fill(url, [SHRINKS, VICTIM], recorded=ALL_THE_TIME)
    with ledger(url) as store:
        store.prune(at(10))
    assert usage_of(url, "label:team").warnings == [
        "Workloads that were removed from cluster prod by 2026-03-02T04:00:00Z are past history.keep, and missing.",
        "No record has the label team. Only labels in history.labels and namespaceLabels are recorded.",
    ]


@pytest.mark.parametrize(
    ("since", "until", "period", "shortfall"),
    [
        (0, 24, "2026-03-02", None),
        (0, 48, "2026-03-02 00:00 to 2026-03-04 00:00", None),
        (40, 60, "2026-03-03 16:00 to 2026-03-04 12:00", "Only 10h of this period of 20h was recorded."),
        (-24, 720, "March 2026", "Only 2.1 of these 31 days were recorded, and the period is not over."),
        (-48, -24, "2026-02-28", "No daemon was recording in this period"),
    ],
)
def test_a_result_names_its_period_and_says_if_much_of_it_was_not_recorded(usage, since, until, period, shortfall):
    found = usage([VICTIM], since=since, until=until)
    assert (found.period, found.shortfall and found.shortfall.partition(", so ")[0]) == (period, shortfall)


@pytest.mark.parametrize(
    ("asked", "why"),
    [
        ({"since": 30, "until": 40}, "Nothing held quota in this period."),
        ({"only": {"namespaces": ("b*",)}}, "Nothing that matches held quota in this period."),
        ({"since": 60}, "Nothing was recorded in this period."),
        ({"since": 100, "until": 200}, "This period has not begun yet."),
        ({"only": {"selector": parse_selector("team=x")}}, "No record in this period has the label team."),
    ],
)
def test_an_empty_result_says_why(usage, asked, why):
    found = usage([VICTIM], "namespace", **asked)
    assert (found.rows, found.why_empty) == ([], why)


def test_a_whole_result_passes_through_json(tmp_path):
    fill(url := str(tmp_path / "history.db"), [VICTIM], recorded=ALL_THE_TIME)
    give_quota(url, [quota("gpu", 4)])
    found = usage_of(url, "clusterQueue", also=(("day", "namespace"),), series_unit="day")
    assert found.series
    assert msgspec.json.decode(msgspec.json.encode(found), type=Usage) == found
