"""`usage -o html`, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.history.stores import at, fill, gpus, life, ran
from tests.history.test_commands import LIVES, MARCH, ask
from tests.report.test_page import browser, lines  # noqa: F401

MARKUP = '</title></li>"><img src=x onerror=alert(1)>{{ 7 * 7 }}'


@pytest.fixture
def visit(browser, tmp_path):  # noqa: F811
    """Opens the page offline, as wide as a phone. It may load nothing but itself, and log no error."""
    context, trouble = browser.new_context(offline=True, viewport={"width": 390, "height": 800}), []

    def visit(lives, *args):
        file, store = tmp_path / "usage.html", str(tmp_path / "history.db")
        fill(store, lives, recorded=[(at(0), at(40))])
        file.write_text(ask(store, "usage", "-o", "html", *args), encoding="utf-8")
        page = context.new_page()
        page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.goto(file.as_uri(), timeout=120_000)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        return page

    yield visit
    context.close()
    assert trouble == []


def test_the_page_shows_hours_over_time_by_team_and_flavor_with_waits_and_what_is_estimated(visit):
    page = visit(LIVES, *MARCH)
    expect(page.locator("h1")).to_have_text("28.0 GPU-hours, held by 3 Workloads")
    assert lines(page, "#totals b") == ["6m", "1h", "1", "3.6%"]
    assert lines(page, "#by-group tbody tr") == ["vision 27.0 96.4%", "speech 1.00 3.6%"]
    assert lines(page, "#by-flavor tbody tr") == ["a100 25.0 89.3%", "h100 3.00 10.7%"]
    assert lines(page, "#waits tbody tr") == ["vision 1h 1h 1", "speech 0s 0s 0"]
    assert lines(page, "#rows tbody tr") == ["speech ~1.00 - 1 0 0s 0s", "vision 27.0 512 2 1 1h 1h"]
    expect(page.locator("#estimated")).to_contain_text("Nobody was recording cluster prod from 2026-03-03T16:00:00Z")
    first, second = (each.bounding_box()["height"] for each in page.locator("#over-time rect").all())
    assert first / second == pytest.approx(27, rel=0.02)


def test_text_from_the_cluster_stays_text_and_many_teams_are_folded(visit):
    lives = [life(f"a/n{n}", ran(0, 1), labels={"team": f"t{n}"}) for n in range(20)]
    odd = life("a/odd", ran(0, 9, gpus(8, MARKUP), ended_by=MARKUP), labels={"team": MARKUP})
    page = visit([*lives, odd], "--since", "2020-01-01", "--by", "label:team,flavor", "--queue", f"main,{MARKUP}")
    teams = lines(page, "#by-group tbody th")
    assert (teams[0], teams[-1], page.locator("img").count()) == (MARKUP, "10 more", 0)
    assert lines(page, "#over-time li") == ["Mar 2026"]


def test_another_resource_can_be_charted_and_an_empty_period_says_so(visit):
    expect(visit(LIVES, *MARCH, "--resource", "memory").locator("h1")).to_contain_text("512 GiB-hours of memory")
    empty = visit(LIVES, "--until", "2020-01-01")
    expect(empty.locator("h1")).to_have_text("Nothing was recorded in this period")
