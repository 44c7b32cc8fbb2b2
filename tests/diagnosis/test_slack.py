"""When Slack is told, what it is told, and how a post can fail."""

import json
import math
import re
import threading
from itertools import pairwise

import pytest

from kueue_gc.config.audit import SlackSettings
from kueue_gc.diagnosis.audit.alerts import Alerts, Patience
from kueue_gc.diagnosis.audit.slack import LONGEST_MESSAGE, audit_messages, notice_messages, post_audit
from kueue_gc.slack.webhook import Slack, SlackError
from tests.diagnosis.auditing import NAMESPACE, audit_of
from tests.lab.objects import workload
from tests.lab.queues import admission_check, cluster_queue, local_queue, with_check
from tests.lab.web import WebServer

SECRET = "/services/T000/B000/s3cr3t"
STATES = {
    "fine": lambda at: audit_of(cluster_queue("q"), at=at),
    "pending": lambda at: audit_of(cluster_queue("q", pending=60), at=at),
    "worse": lambda at: audit_of(cluster_queue("q", pending=90), at=at),
    "full": lambda at: audit_of(cluster_queue("q", reserved={"cpu": 10}), at=at),
    "both": lambda at: audit_of(cluster_queue("q", pending=60, reserved={"cpu": 10}), at=at),
    "unread": lambda at: audit_of(cluster_queue("q") | {"status": {}}, at=at),
    "blind": lambda at: audit_of(cluster_queues=None, at=at),
    "deleted": lambda at: audit_of(at=at),
    "down": lambda at: audit_of(kueue_leads_until=-100, at=at),
    "down-pending": lambda at: audit_of(cluster_queue("q", pending=60), kueue_leads_until=-100, at=at),
    "down-blind": lambda at: audit_of(cluster_queues=None, kueue_leads_until=-100, at=at),
    "inactive": lambda at: audit_of(cluster_queue("q", active=False), at=at),
    "inactive-pending": lambda at: audit_of(cluster_queue("q", active=False, pending=60), at=at),
    "no-lease": lambda at: audit_of(kueue_leads_until=None, at=at),
}


@pytest.mark.parametrize(
    ("states", "hold_for", "repeat_after", "posts"),
    [
        ("fine pending worse fine fine", 0, math.inf, "- change - recovery -"),
        ("pending both full fine", 0, math.inf, "change change change recovery"),
        ("pending pending pending pending pending", 0, 2, "change - reminder - reminder"),
        ("pending pending pending fine", 2, math.inf, "- - change recovery"),
        ("pending pending fine pending pending fine", 2, math.inf, "- - - - - -"),
        ("pending pending full full", 1, math.inf, "- change - change"),
        ("pending blind unread pending fine", 0, math.inf, "change - - - recovery"),
        ("pending blind pending", 2, math.inf, "- - change"),
        ("pending deleted deleted", 0, math.inf, "change recovery -"),
        ("down no-lease down fine", 0, math.inf, "change - - recovery"),
        ("fine down down fine", 900, math.inf, "- change - recovery"),
        ("pending down-blind down-blind", 0, math.inf, "change change -"),
    ],
)
def test_slack_hears_of_each_change_reminder_and_real_recovery_once(states, hold_for, repeat_after, posts):
    assert posts_in(states, Patience(hold_for, 0, repeat_after)) == posts


@pytest.mark.parametrize(
    ("states", "hold_for", "posts"),
    [
        ("pending fine pending fine fine pending", 0, "change - - - - -"),
        ("pending fine fine fine pending", 0, "change - - recovery change"),
        ("both full full full", 0, "change - - change"),
        ("pending full full full", 0, "change change - change"),
        ("pending fine blind fine fine fine", 0, "change - - - - recovery"),
        ("pending deleted deleted deleted", 0, "change - - recovery"),
        ("pending fine pending fine pending", 1, "- - - - -"),
        ("pending pending fine pending fine fine fine", 1, "- change - - - - recovery"),
    ],
)
def test_a_posted_problem_is_gone_only_once_it_was_seen_to_stay_away_for_clear_after(states, hold_for, posts):
    assert posts_in(states, Patience(hold_for, clear_after=2)) == posts


@pytest.mark.parametrize(
    ("states", "same_webhook", "posts"),
    [
        ("down down-pending down-pending fine", True, "change - - recovery"),
        ("down down-pending pending", True, "change - recovery+change"),
        ("down down-pending", False, "change change"),
        ("down-pending", True, "change+change"),
        ("inactive inactive-pending fine", True, "change - recovery"),
        ("inactive inactive-pending pending", True, "change - change"),
    ],
)
def test_the_effects_of_a_cause_that_was_posted_are_news_only_if_they_outlast_it(states, same_webhook, posts):
    assert posts_in(states, Patience(), lambda subject: same_webhook or subject is None) == posts


def posts_in(states, *options):
    """What is posted after each of these audits, which are a second apart."""
    alerts, seen = Alerts(), []
    for at, state in enumerate(states.split()):
        alerts.observe(audit := STATES[state](at))
        notices = list(alerts.due(audit, *options))
        for _, told in notice_messages(audit, None, notices):
            for notice in told:
                alerts.mark_posted(notice, at)
        seen.append("+".join(notice.occasion.name.lower() for notice in notices) or "-")
    return " ".join(seen)


def first_messages(audit, cluster="prod"):
    alerts = Alerts()
    alerts.observe(audit)
    return list(notice_messages(audit, cluster, alerts.due(audit, Patience())))


def test_a_message_has_the_cluster_the_queue_each_figure_beside_its_threshold_and_the_time():
    ((text, _),) = first_messages(audit_of(cluster_queue("gpu", pending=73, reserved={"cpu": 5}), at=86400))
    for part in ("`prod`", "`gpu`", "*73* (threshold 50)", "0s (threshold 10m)", "50% (threshold 98%)", "1970-01-02T"):
        assert part in text


def test_text_from_the_cluster_cannot_mention_link_or_leave_its_code_span():
    check = admission_check("c", active=False, message="<!channel> `a` & <https://example.com|b>\n*c*")
    audit = audit_of(cluster_queue("q", checks=["c"]), check)
    for text in (first_messages(audit, "<@U1>")[0][0], *audit_messages(audit, "<@U1>")):
        assert not set("<>") & set(text)
        assert "&lt;!channel&gt; 'a' &amp; " in text
        assert "*c*" not in re.sub("`[^`\n]*`", "", text)


def test_thousands_of_findings_are_a_count_and_the_worst_few():
    many = [with_check(workload(namespace=NAMESPACE, name=f"w{n}", pending=True), retries=11 + n) for n in range(2000)]
    ((text, _),) = first_messages(audit_of(cluster_queue("general"), local_queue(NAMESPACE), *many))
    assert "*check-flapping* (2,000)" in text
    assert re.findall(r"team/w(\d+):", text) == ["1999", "1998", "1997"]


def test_many_queues_with_long_findings_are_split_into_messages_that_slack_takes_whole():
    checks = [admission_check(letter * 250, active=False, message="<&>" * 500) for letter in "abcde"]
    names = [check["metadata"]["name"] for check in checks]
    queues = [cluster_queue(f"{n}-{'q' * 240}", pending=99, checks=names[: n % 6]) for n in range(60)]
    messages = first_messages(audit_of(*queues, *checks), "&" * 1000)
    assert max(len(text) for text, _ in messages) <= LONGEST_MESSAGE
    assert len({notice.subject for _, told in messages for notice in told}) == 60
    assert re.findall(r"(\d+) ClusterQueues", "".join(text for text, _ in messages)) == ["10", "50"]
    assert not any(re.search("&(?!amp;|lt;|gt;)", text) for text, _ in messages)


@pytest.mark.parametrize("count", [2, 200])
def test_one_check_that_blocks_many_queues_is_one_short_message_with_a_count(count):
    check = admission_check("capacity", active=False)
    queues = [cluster_queue(f"team-{n}", pending=60 * (n % 2), checks=["capacity"]) for n in range(count)]
    ((text, told),) = first_messages(audit_of(check, *queues))
    assert f"*ALERT* {count} ClusterQueues: check-inactive, pending in {count // 2}\n`team-0`, `team-1`" in text
    assert (len(told), text.count("AdmissionCheck capacity is not Active")) == (count, 1)
    assert len(text) < 1500


def test_waiting_workloads_are_counted_by_cause_in_one_queue_and_across_many():
    def objects(queue):
        yield from (cluster_queue(queue, pending=5), local_queue(NAMESPACE, queue, queue))
        for n, cpus in enumerate((99, 99, 1, 1, 1)):
            options = {"queue": queue, "requests": {"cpu": str(cpus)}, "pending": True, "created": 3600}
            yield workload(namespace=NAMESPACE, name=f"{queue}-{n}", **options)

    for count in (1, 20):
        ((text, _),) = first_messages(audit_of(*(each for n in range(count) for each in objects(f"q{n}"))))
        assert re.search(f"• Waiting: {3 * count} [a-z]+, {2 * count} too-large\n", text)
        assert f"*never-admissible* ({2 * count}): {2 * count} too-large" in text


def test_a_few_queues_with_troubles_of_their_own_each_keep_their_figures():
    ((text, _),) = first_messages(audit_of(*(cluster_queue(f"q{n}", pending=60 + n) for n in range(3))))
    assert re.findall(r"Pending Workloads: \*(\d+)\*", text) == ["60", "61", "62"]


@pytest.mark.parametrize(("troubled", "shown"), [(1, "Pending Workloads: *60*"), (150, "up to *209* (threshold 50)")])
def test_a_whole_audit_of_many_queues_is_one_message(troubled, shown):
    queues = [cluster_queue(f"q{n}", pending=60 + n if n < troubled else 0) for n in range(200)]
    (text,) = audit_messages(audit_of(*queues), None)
    assert shown in text
    assert f"*NOMINAL* {200 - troubled} ClusterQueues" in text


@pytest.fixture
def server():
    with WebServer() as server:
        yield server


def webhook(url, **settings):
    return SlackSettings.model_validate({"webhookUrl": url and url + SECRET, **settings}).webhook_for(None)


def post(url, **settings):
    Slack(webhook(url, **settings)).post("hello", threading.Event())


def test_posts_keep_a_second_apart_and_honour_retry_after(server):
    attempts = []
    slack = Slack(webhook(server.url), attempts.append)
    server.answer(429, headers={"Retry-After": "2"}, times=1)
    slack.post("hello", threading.Event())
    slack.post("hello", threading.Event())
    gaps = [later.at - earlier.at for earlier, later in pairwise(server.requests)]
    assert gaps[0] >= 2
    assert gaps[1] >= 1
    assert attempts == [False, True, True]
    assert json.loads(server.requests[-1].body)["channel"] == "#batch-job-alerts"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((410, "channel_is_archived"), "410 (channel_is_archived)"),
        ((404, f"Cannot POST {SECRET}"), "404"),
        ((302, "", {"Location": SECRET}), "302"),
        ((429, "", {"Retry-After": "3600"}), "asked for a pause"),
    ],
)
def test_a_post_that_cannot_work_now_is_not_repeated_and_its_error_hides_the_url(server, answer, cause):
    server.answer(*answer)
    with pytest.raises(SlackError, match=re.escape(cause)) as failure:
        post(server.url)
    assert "s3cr3t" not in str(failure.value)
    assert len(server.requests) == 1


def test_a_stop_ends_the_wait_between_attempts(server):
    stop = threading.Event()
    server.answer(503, headers={"Retry-After": "50"})
    with pytest.raises(SlackError, match="stopping"):
        Slack(webhook(server.url), lambda _: stop.set()).post("hello", stop)
    assert len(server.requests) == 1


def test_the_url_file_is_read_for_each_post_and_never_quoted(server, tmp_path):
    file = tmp_path / "url"
    for path in ("/one", "/two"):
        file.write_text(f"{server.url}{path}\n")
        post(None, webhookUrlFile=str(file))
    assert [each.path for each in server.requests] == ["/one", "/two"]
    file.write_text(f"hooks{SECRET}")
    for wrong in (str(file), server.url + SECRET):
        with pytest.raises(SlackError, match="webhookUrlFile") as failure:
            post(None, webhookUrlFile=wrong)
        assert "s3cr3t" not in str(failure.value)


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("hooks.lab.test", "other.test", True),
        ("hooks.lab.test", "lab.test", False),
        ("192.0.2.7", "192.0.2.128/25", True),
        ("192.0.2.7", "other.test,192.0.2.0/24", False),
    ],
)
def test_a_post_goes_through_the_proxy_unless_no_proxy_has_its_domain_or_range(
    server, monkeypatch, only_loopback, host, no_proxy, proxied
):
    url = server.url.replace("127.0.0.1", host)
    with WebServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", no_proxy)
        post(url)
    paths = [[each.path for each in receiver.requests] for receiver in (proxy, server)]
    assert paths == ([[url + SECRET], []] if proxied else [[], [SECRET]])


def test_notify_sends_each_queue_to_its_first_route_and_the_rest_to_the_default(server, tmp_path):
    def route(pattern, name):
        (tmp_path / name).write_text(f"{server.url}/{name}")
        return {"clusterQueues": [pattern], "webhookUrlFile": str(tmp_path / name)}

    broken = {"clusterQueues": ["lost"], "webhookUrlFile": str(tmp_path / "missing")}
    routes = [broken, route("gpu-big", "big"), route("gpu-*", "gpu"), route("tpu", "gpu")]
    settings = SlackSettings.model_validate({"webhookUrl": f"{server.url}/default", "routes": routes})
    queues = (cluster_queue(name, pending=60) for name in ("cpu", "gpu-a", "gpu-big", "lost", "tpu"))

    (error,) = post_audit(audit_of(*queues, kueue_leads_until=0), None, settings)

    assert "cannot read slack.routes[0].webhookUrlFile" in error
    posts = [(each.path, json.loads(each.body)) for each in server.requests]
    assert [
        (path, re.findall("ClusterQueue `(.*?)`", post["text"]), "kueue-down" in post["text"], "channel" in post)
        for path, post in posts
    ] == [
        ("/default", ["cpu"], True, True),
        ("/big", ["gpu-big"], False, False),
        ("/gpu", ["gpu-a", "tpu"], False, False),
    ]
