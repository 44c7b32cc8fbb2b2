"""`usage -o html`, in a real browser."""

import pytest
from playwright.sync_api import expect

from kueue_gc.history.records.record import Amount, Period
from kueue_gc.history.usage.page.quota import MOST_CHARTS
from tests.history.stores import GPU, at, fill, gpus, make_record, ran
from tests.history.test_commands import LIVES, MARCH, ask
from tests.history.usage.usage_of import give_quota, quota
from tests.lab.browser import A4_WIDTH, lay_out_for_a4, sheets
from tests.report.test_page import browser, lines  # noqa: F401
from tests.tools.demo import month

MARKUP = '</title></li>"><img src=x onerror=alert(1)>{{ 7 * 7 }}'
# Each queue has 8 a100. `busy` holds 12 throughout, `quiet` holds 4 for the first day, and `idle` runs nothing.
# `quiet` also holds 2 h100, of which it has none.
COHORT = [
    make_record(
        "vision/long",
        ran(0, 12, gpus(12), cluster_queue="busy", ended_by="Preempted", unready=(Period(at(0), at(1)),)),
        ran(12, 48, gpus(12), cluster_queue="busy", unready=()),
        labels={"team": "labs"},
    ),
    make_record("speech/day", ran(0, 24, gpus(4), cluster_queue="quiet", unready=(Period(at(0), at(6)),))),
    make_record("speech/other", ran(0, 48, gpus(2, "h100"), cluster_queue="quiet", reserved_at=at(0))),
]
QUOTAS = [quota(name, 8) for name in ("busy", "quiet", "idle")]
BROKEN_WORDS = """headings => headings.flatMap(heading => [...heading.childNodes].flatMap(node =>
    [...(node.data || "").matchAll(/[a-z]+/gi)].filter(word => {
        const range = new Range();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }).map(word => word[0])))"""
FOUR_DAYS = ("--since", "2026-03-02", "--until", "2026-03-06")


@pytest.fixture
def visit(browser, tmp_path):  # noqa: F811
    """Opens the page offline, as wide as a phone. It may load nothing but itself, and log no error."""
    context, trouble = browser.new_context(offline=True, viewport={"width": 390, "height": 800}), []

    def visit(records, *args, quotas=(), recorded=40):
        file, store = tmp_path / "usage.html", str(tmp_path / "history.db")
        if records:
            fill(store, records, recorded=[(at(0), at(recorded))])
        if quotas:
            give_quota(store, quotas)
        file.write_text(ask(store, "usage", "-o", "html", *args), encoding="utf-8")
        page = context.new_page()
        page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.goto(file.as_uri(), timeout=120_000)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("script").count() == 0
        return page

    yield visit
    context.close()
    assert trouble == []


def test_the_page_shows_hours_over_time_by_team_and_flavor_with_waits_and_what_is_estimated(visit):
    page = visit(LIVES, *MARCH, recorded=42)
    expect(page.locator("h1")).to_have_text("28.0 GPU-hours, held by 3 Workloads")
    assert lines(page, "#totals b") == ["6m", "1h", "1", "1", "3.6%"]
    assert lines(page, "#by-group tbody tr") == ["vision 27.0 96.4%", "speech 1.00 3.6%"]
    assert lines(page, "#by-flavor tbody tr") == ["a100 25.0 89.3%", "h100 3.00 10.7%"]
    assert lines(page, "#waits tbody tr") == ["vision 1h 1h 0 1", "speech 0s 0s 1 0"]
    assert lines(page, "#rows tbody tr") == ["speech ~1.00 - 1 0 0s 0s 2h 1", "vision 27.0 512 2 1 1h 1h 1h 0"]
    expect(page.locator("#estimated")).to_contain_text("Nobody was recording cluster prod from 2026-03-03T18:00:00Z")
    first, second = (each.bounding_box()["height"] for each in page.locator("#over-time rect").all())
    assert first / second == pytest.approx(27, rel=0.02)
    page.press("#over-time summary", "Enter")
    assert lines(page, "#over-time tr") == [
        "day vision speech Total Estimated",
        "2 Mar 27.0 0 27.0 0",
        "3 Mar 0 1.00 1.00 1.00",
    ]
    expect(page.locator("#quota")).to_contain_text("No quota was recorded for ClusterQueue gpu, spot")
    expect(page.locator("#unready")).to_contain_text("This is not known")


def test_text_from_the_cluster_stays_text_and_many_teams_are_folded(visit):
    records = [make_record(f"a/n{n}", ran(0, 1), labels={"team": f"t{n}"}) for n in range(20)]
    odd = make_record("a/odd", ran(0, 9, gpus(8, MARKUP), ended_by=MARKUP), labels={"team": MARKUP})
    page = visit([*records, odd], "--since", "2020-01-01", "--by", "label:team,flavor", "--queue", f"main,{MARKUP}")
    teams = lines(page, "#by-group tbody th")
    assert (teams[0], teams[-1], page.locator("img").count()) == (MARKUP, "10 more", 0)
    assert lines(page, "#over-time li") == ["Mar 2026"]


def test_another_resource_can_be_charted_and_an_empty_period_says_so(visit):
    expect(visit(LIVES, *MARCH, "--resource", "memory").locator("h1")).to_contain_text("512 GiB-hours of memory")
    empty = visit(LIVES, "--until", "2020-01-01")
    expect(empty.locator("h1")).to_have_text("Nothing was recorded in this period")


def test_each_queue_is_set_against_its_quota_by_flavor_with_the_borrower_first(visit):
    page = visit(COHORT, *MARCH, quotas=QUOTAS, recorded=48)
    assert lines(page, "#quota h3") == ["Flavor a100 in cohort research", "Flavor h100 in cohort research"]
    assert lines(page, ".queue h4") == ["busy", "quiet", "idle", "quiet"]
    assert [lines(each, "dd") for each in page.locator(".queue").all()] == [
        ["8", "12", "4", "0"],
        ["8", "2", "0", "6"],
        ["8", "0", "0", "8"],
        ["0", "2", "2", "0"],
    ]
    assert lines(page, ".advice") == ["idle could give busy about 4 GPUs."]
    assert lines(page, ".finding b") == ["busy", "4", "idle", "8", "8"]
    expect(page.locator(".finding")).to_contain_text("average hides peaks")
    own, borrowed, level = (page.locator(f".against {each}").first for each in (".own", ".borrowed", "line"))
    own, borrowed = own.bounding_box(), borrowed.bounding_box()
    assert own["height"] == pytest.approx(2 * borrowed["height"], rel=0.01)
    assert borrowed["y"] + borrowed["height"] == pytest.approx(own["y"], abs=0.1)
    assert level.get_attribute("y1") == "33.3333%"
    expect(page.locator("#breakdown")).to_have_count(0)


def test_a_queue_that_is_idle_on_average_but_full_on_one_day_is_not_the_one_named(visit):
    records = [
        make_record("a/burst", ran(24, 48, gpus(16), cluster_queue="bursty")),
        make_record("a/steady", ran(0, 96, gpus(3), cluster_queue="steady")),
    ]
    page = visit(records, *FOUR_DAYS, quotas=[quota("bursty", 16), quota("steady", 8)], recorded=96)
    assert lines(page, ".finding") == ["steady left 5 GPUs unused on average, and 5 on its fullest day."]
    expect(page.locator(".queue").last).to_contain_text("Its fullest day, 3 Mar, left 0 unused.")


@pytest.mark.parametrize(
    ("more", "advice"),
    [
        ([], "quiet could give busy about 3 GPUs."),
        ([quota("deleted", 32, 0, 60)], "quiet could give busy about 3 GPUs."),
        ([quota("new", 32, 80)], "quiet could give busy about 3 GPUs."),
        ([quota("shrunk", 32, 0, 60), quota("shrunk", 1, 60)], "quiet could give busy about 3 GPUs."),
        ([quota("quiet", 5, 90)], "busy needs more, but no queue had a whole GPU to spare every day."),
        ([quota("busy", 16, 90)], "Borrowing shows no need to move quota."),
    ],
)
def test_the_advice_goes_by_the_queues_and_the_quota_that_the_period_ended_with(visit, more, advice):
    records = [
        make_record("a/busy", ran(0, 96, gpus(16), cluster_queue="busy")),
        make_record("a/quiet", ran(0, 96, gpus(5), cluster_queue="quiet")),
    ]
    changed = {each.cluster_queue for each in more}
    quotas = [quota(name, 8, 0, 90 if name in changed else None) for name in ("busy", "quiet")]
    assert lines(visit(records, *FOUR_DAYS, quotas=[*quotas, *more], recorded=96), ".advice") == [advice]


BORROWS = make_record("a/busy", ran(0, 96, gpus(15), cluster_queue="busy"))
QUICK = make_record("b/quick", ran(0, 1, gpus(1), cluster_queue="quiet"))
IS_FULL = make_record("a/full", ran(0, 96, cluster_queue="busy"))


@pytest.mark.parametrize(
    ("records", "more", "named", "gives", "unplaced"),
    [
        ([BORROWS, QUICK, make_record("b/starves", created=24)], [], ["quiet", "3d"], False, 0),
        ([BORROWS, make_record("b/late", ran(48, 49, cluster_queue="quiet"))], [], ["quiet", "2d"], False, 0),
        ([BORROWS, QUICK, make_record("b/starves")], [quota("third", 2)], ["third", "busy", "2 GPUs"], True, 0),
        ([BORROWS, make_record("c/starves")], [], ["quiet", "busy", "7 GPUs"], True, 1),
        ([IS_FULL, make_record("a/may-not-borrow", created=24)], [], ["busy", "3d"], False, 0),
    ],
)
def test_a_queue_whose_workloads_wait_is_not_told_to_give_or_that_all_is_well(
    visit, records, more, named, gives, unplaced
):
    page = visit(records, *FOUR_DAYS, quotas=[quota("busy", 8), quota("quiet", 8), *more], recorded=96)
    assert (lines(page, ".advice b"), "could give" in page.inner_text(".advice")) == (named, gives)
    assert page.locator(".unplaced").count() == unplaced


def test_the_headline_is_of_whole_gpus_and_counts_only_the_workloads_that_held_some(visit):
    others = (Amount("nvidia.com/mig-1g.5gb", "a100", 14),), (Amount("cpu", "a100", 4),)
    records = [
        make_record("a/gpus", ran(0, 1)),
        *(make_record(f"a/n{n}", ran(0, 1, each)) for n, each in enumerate(others)),
    ]
    expect(visit(records, *MARCH).locator("h1")).to_have_text("8.00 GPU-hours, held by 1 Workload")


def test_on_a_phone_a_table_keeps_its_first_column_in_view_and_no_heading_breaks_inside_a_word(visit):
    amounts = (*gpus(8), Amount("ephemeral-storage", "a100", 1), Amount("accelerators.example.com/devices", "a100", 1))
    page = visit(
        [make_record("a/b", ran(0, 30, amounts), labels={"team": "bioinformatics"})], *MARCH, "--by", "label:team"
    )
    page.press("#over-time summary", "Enter")
    table = page.locator("#rows .scrolls").first
    before = table.locator("tbody th").bounding_box()["x"]
    assert table.evaluate("table => { table.scrollLeft = 10000; return table.scrollLeft }") > 0
    assert table.locator("tbody th").bounding_box()["x"] == pytest.approx(before, abs=1)
    assert page.locator("th, h1, h2").evaluate_all(BROKEN_WORDS) == []


def test_one_day_of_quota_is_too_little_for_advice_and_the_page_says_how_to_see_its_hours(visit):
    day = make_record("a/b", ran(72, 96, gpus(12), cluster_queue="busy"))
    page = visit([day], *FOUR_DAYS, quotas=[quota("busy", 8, 72), quota("idle", 8, 72)], recorded=96)
    assert lines(page, ".advice") == ["Too little was recorded to say: 1d in all."]
    assert "fullest" not in page.inner_text("#quota")
    assert lines(page, "#finer") == ["A shorter period, such as --since 3d, shows each hour."]


def test_a_change_of_quota_its_late_start_and_a_gap_in_recording_show_on_the_chart(visit):
    page = visit(COHORT[:1], *FOUR_DAYS, quotas=[quota("busy", 8, 24, 48), quota("busy", 10, 48)], recorded=78)
    page.press(".queue summary", "Enter")
    assert lines(page, ".queue tbody tr") == [
        "3 Mar 8 12 4 0",
        "4 Mar 10 0 0 10",
        "5 Mar (in part) 10 0 0 10",
    ]
    expect(page.locator(".facts")).to_contain_text("It borrowed on 1 of 3 days.")
    expect(page.locator(".facts")).to_contain_text("Its quota went from 8 to 10.")
    assert page.locator(".against .partial").count() == 1
    gap, late = lines(page, "#quota .warnings li")
    assert ("first recorded at 2026-03-03" in late, "that was recorded" in gap) == (True, True)


def test_evicted_and_unready_hours_are_by_team_even_in_a_breakdown_by_queue(visit):
    page = visit(COHORT, *MARCH, "--breakdown", quotas=QUOTAS, recorded=48)
    assert lines(page, "#evicted tbody tr") == ["vision 144 25%"]
    assert lines(page, "#unready tbody tr") == ["speech 24.0 12.5%", "vision 12.0 2.1%"]
    expect(page.locator("#unready")).to_contain_text("Some runs have no record of this")
    assert lines(page, "#breakdown tr") == [
        "ClusterQueue Held Evicted Unready Reserved Quota Borrowed Unused",
        "busy 576 144 12.0 - 384 192 0",
        "idle 0 0 0 0 384 0 384",
        "quiet 192 0 24.0 0 384 96.0 288",
    ]


def test_quota_that_nobody_used_is_shown_for_the_resource_that_was_asked_for(visit):
    on_cpus = make_record("a/b", ran(0, 1, (Amount("cpu", "a100", 4),)))
    page = visit([on_cpus], *MARCH, "--resource", GPU, quotas=[quota("gpu", 8), quota("gpu", 64, resource="cpu")])
    expect(page.locator("h1")).to_have_text(f"Nothing held {GPU} in this period")
    assert lines(page, ".queue dd") == ["8", "0", "0", "8"]


def test_one_teams_page_names_it_and_has_neither_a_share_of_itself_nor_any_quota(visit):
    page = visit(COHORT, *MARCH, "-l", "team=labs", quotas=QUOTAS)
    expect(page.locator("h1")).to_have_text("team labs: 576 GPU-hours, held by 1 Workload")
    assert page.title().startswith("Usage for team labs, ")
    assert (lines(page, "#by-group tbody tr"), page.locator("#quota").count()) == (["vision 576"], 0)
    assert "100%" not in page.inner_text("body")


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (("--since", "2026-03-02", "--until", "2026-03-03"), "Usage 2026-03-02 (UTC)"),
        (("--since", "2025-04", "--until", "2026-04"), "Only 2 of these 365 days were recorded."),
        (("--since", "2190-01", "--until", "2190-02"), "This period has not begun yet"),
        ((*MARCH, "-l", "project=x"), "No record in this period has the label project"),
    ],
)
def test_the_top_of_the_page_says_what_it_covers(visit, args, said):
    assert said in lines(visit(COHORT, *args, quotas=QUOTAS, recorded=48), "header")[0]


def test_a_period_that_nobody_recorded_says_so_once_and_does_not_show_its_queues_as_idle(visit):
    page = visit(COHORT, "--since", "2026-05", "--until", "2026-06", quotas=QUOTAS)
    assert lines(page, "h1") == ["Nothing was recorded in this period"]
    assert (page.inner_text("main").strip(), page.locator(".notice").count()) == ("", 0)


def test_of_very_many_queues_the_furthest_from_their_quota_are_charted_and_names_stay_text(visit):
    odd = quota(MARKUP, 1000, flavor=MARKUP)._replace(cohort=MARKUP)
    quotas = [odd, *(quota(f"q{n}", n + 1) for n in range(MOST_CHARTS + 1))]
    page = visit(LIVES[3:], *FOUR_DAYS, quotas=quotas)
    names = lines(page, ".queue h4")
    assert (len(names), names[:2], page.locator("img").count()) == (MOST_CHARTS, [MARKUP, "q2"], 0)
    expect(page.locator("#quota")).to_contain_text("2 more, which stayed closer to their quota, are left out.")


def test_on_a4_no_column_is_lost_the_legends_keep_their_colors_and_the_days_are_listed(visit):
    amounts = (*gpus(8), *(Amount(f"example.com/device-number-{n}", "a100", 10**7) for n in range(12)))
    page = visit([make_record("a/b", ran(0, 30, amounts))], *MARCH, "--by", "namespace,clusterQueue,day", quotas=QUOTAS)
    lay_out_for_a4(page)
    edges = page.locator("th, td, .averages").evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")
    assert max(edges) <= A4_WIDTH
    assert len(lines(page, "#rows thead .n")) == len(amounts) + 6
    expect(page.locator(".legend .borrowed")).to_have_css("print-color-adjust", "exact")
    expect(page.locator("#over-time table")).to_be_visible()
    assert sheets(page.pdf(format="A4")) <= 3


def test_the_demos_month_has_a_borrower_and_a_lender(visit, tmp_path):
    month.make_store(str(tmp_path / "history.db"))
    assert lines(visit([], *month.PERIOD), ".advice") == ["speech could give vision about 6 GPUs."]
    # The same month on a year's page, whose columns are months, is still judged by its fullest day.
    year = visit([], "--since", "2025-04", "--until", "2026-04")
    assert lines(year, ".advice") == ["speech could give vision about 6 GPUs."]
    assert lines(year.locator(".queue").first, "dd") == ["16", "25.7", "10.3", "0.6"]
