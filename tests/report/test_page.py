"""`report -o html`, in a real browser."""

from functools import cache

import pytest
from playwright.sync_api import expect

from tests.lab import objects
from tests.lab.browser import A4_WIDTH, chromium, lay_out_for_a4, sheets
from tests.lab.product import run
from tests.report.dumps import DAY, save

pytestmark = pytest.mark.e2e

ROWS = ".rows tbody tr"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def render(config):
    @cache
    def render(*args):
        result = run("report", "-o", "html", "--from-file", *args, config=config)
        assert result.status == 0, result.stderr
        return result.stdout

    return render


@pytest.fixture
def visit(browser, render, tmp_path):
    """Opens a report offline. It may load nothing but itself, and log no error."""
    contexts, trouble = [], []

    def visit(*args, **options):
        file = tmp_path / "report.html"
        file.write_text(render(*args), encoding="utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url == file.as_uri() or trouble.append(request.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.goto(file.as_uri(), timeout=120_000)
        return page

    visit.trouble = trouble
    yield visit
    for context in contexts:
        context.close()
    assert trouble == []


def lines(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def test_the_headline_and_the_charts_show_the_plan_even_with_scripts_off(visit, dump):
    page = visit(dump, java_script_enabled=False)
    expect(page.locator("h1")).to_contain_text("122 of 126 Workloads would be deleted")
    assert [(line.split()[:2], line.split()[-1]) for line in lines(page, "#by-namespace tbody tr")] == [
        (["ci", "120"], "0"),
        (["lab", "2"], "4"),
    ]
    reasons = [(line.split()[0], line.split()[-1]) for line in lines(page, "#by-reason tr")]
    assert reasons == [("expired", "121"), ("orphaned", "1"), ("not-due", "3"), ("active", "1")]
    assert lines(page, "#by-age li") == ["121 0-1d", "1 1-3d", "3 3-7d", "0 7-30d", "1 30-90d", "0 older"]
    days = [int(each.get_attribute("title").split()[-1]) for each in page.locator("#falling-due li").all()]
    assert days == [1, 0, 2] + [0] * 27
    for chart in ("#falling-due", "#by-age"):
        page.press(f"{chart} summary", "Enter")
    assert [line.split()[2] for line in lines(page, "#falling-due tbody tr")] == ["1", "2"]
    assert lines(page, "#by-age tbody tr")[:3] == ["0-1d 120 1", "1-3d 1 0", "3-7d 0 3"]
    assert lines(page, "#by-rule tbody tr") == [
        "ci namespaces ci 1h 120 0",
        "ray owners RayJob 2d matched nothing",
        "No rule whatever is left, and every orphan 7d; orphans 1h 2 4",
    ]


def test_the_table_is_searched_sorted_paged_and_narrowed_from_a_chart(visit, dump):
    page = visit(dump)
    count, first = page.locator("#count"), page.locator(ROWS).first
    expect(count).to_have_text("1 to 50 of 126")
    page.click("#next")
    expect(first).to_contain_text("ci/job-test-050-")
    page.fill("#search", "TEST-11 expired")
    expect(count).to_have_text("1 to 10 of 10")
    page.fill("#search", "")
    page.click("[data-key=due] button")
    expect(first).to_contain_text("lab/job-run-0-")
    page.click("[data-key=due] button")
    expect(first).to_contain_text("not-due")
    page.click("#by-reason >> text=orphaned")
    expect(page.locator(ROWS)).to_have_count(1)
    expect(first).to_contain_text("lab/job-lost-")
    page.click("#by-rule >> text=No rule")
    expect(count).to_have_text("1 to 6 of 6")


def test_markup_stays_text_and_the_policy_stops_a_script_that_is_slipped_in(visit, hostile_dump):
    page = visit(hostile_dump)
    markup = r'</script><img src=x onerror="document.title=1">[bold red]x[/]{{7*7}}\x1b[31m\u202e'
    for place in ("#warnings", "#by-namespace", "#namespace", ".rows"):
        expect(page.locator(place)).to_contain_text(markup)
    expect(page.locator(".rows")).to_contain_text("<b>[red]")
    assert (page.locator("img").count(), visit.trouble) == (0, [])
    with page.expect_console_message():
        page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = 1'}))")
    assert page.evaluate("typeof ran") == "undefined"
    assert "Content Security Policy" in visit.trouble.pop()


def test_it_fits_a_phone_in_light_and_dark(visit, hostile_dump):
    page = visit(hostile_dump, viewport={"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        paper, ink = (
            page.evaluate(f"Number(getComputedStyle(document.body).{name}.match(/\\d+/)[0])")
            for name in ("backgroundColor", "color")
        )
        assert (paper - ink if scheme == "light" else ink - paper) > 180


def test_a_filter_is_announced_even_when_it_leaves_nothing(visit, dump):
    page = visit(dump, "--rule", "ray")
    expect(page.locator("#filtered")).to_contain_text("rule is ray, which is 0 of the 126 Workloads")
    expect(page.locator("#count")).to_have_text("No Workloads to show")


def test_a_comparison_lists_only_what_changes(visit, dump, tmp_path):
    other = tmp_path / "other.yaml"
    other.write_text("retention: {afterFinished: 5d}\nscope: {excludeNamespaces: [ci]}")
    page = visit(dump, "--compare", other)
    expect(page.locator("h1")).to_contain_text("would newly delete 1 and newly spare 120")
    assert lines(page, "#by-reason tr") == ["out-of-scope was expired 120", "expired was not-due 1"]
    page.select_option("#action", "newly-deleted")
    expect(page.locator(ROWS)).to_contain_text("lab/job-run-1-")


def test_a_change_in_a_comparison_lists_just_its_own_workloads_and_the_old_rule_can_be_searched(visit, dump, tmp_path):
    other = tmp_path / "other.yaml"
    other.write_text("retention: {afterFinished: 1h}\nscope: {excludeNamespaces: [ci, lab]}")
    page = visit(dump, "--compare", other)
    assert lines(page, "#by-reason tr") == ["out-of-scope was expired 121", "out-of-scope was orphaned 1"]
    page.locator("#by-reason button").last.click()
    expect(page.locator(ROWS)).to_have_count(1)
    expect(page.locator("#narrowed")).to_contain_text("action newly-spared, reason out-of-scope, was orphaned.")
    page.click("#narrowed button")
    page.fill("#search", "rule ci")
    expect(page.locator("#count")).to_have_text("1 to 50 of 120")
    expect(page.locator(ROWS).first).to_contain_text("(was expired, under rule ci)")


def test_a_report_of_some_namespaces_says_so(visit, dump):
    page = visit(dump, "-n", "lab")
    expect(page.locator("h1")).to_contain_text("2 of 6 Workloads in lab would be deleted")
    expect(page.locator("#namespaces")).to_contain_text("covers only namespace lab")
    assert lines(page, "#by-rule .pill") == ["none in this filter"] * 2
    expect(visit(dump).locator("#namespaces")).to_have_count(0)


def test_the_focus_follows_a_jump_and_back_restores_the_controls_with_their_rows(visit, dump):
    page = visit(dump)
    page.press("#by-namespace button", "Enter")
    page.keyboard.press("Tab")
    expect(page.locator("#search")).to_be_focused()
    page.keyboard.type("test-0")
    page.dblclick("[data-key=key] button")
    page.click("#next")
    expect(page.locator("#listing")).to_be_focused()
    page.goto("about:blank")
    page.go_back()
    expect(page.locator("#count")).to_have_text("51 to 100 of 100")
    expect(page.locator(ROWS).first).to_contain_text("ci/job-test-049-")
    assert (page.input_value("#namespace"), page.input_value("#search")) == ("ci", "test-0")
    expect(page.locator("[aria-sort=descending]")).to_have_text("Workload")


def test_print_has_every_matching_row_with_the_filter_in_words_and_room_for_the_rule(visit, dump):
    page = visit(dump)
    page.select_option("#rule", "ci")
    page.evaluate(f"addEventListener('beforeprint', () => window.printed = document.querySelectorAll('{ROWS}').length)")
    assert (sheets(page.pdf(format="A4")) > 3, page.evaluate("printed")) == (True, 120)
    expect(page.locator(ROWS)).to_have_count(50)
    lay_out_for_a4(page)
    assert lines(page, "#narrowed") == ["Only 120 of 126: rule ci."]
    assert page.locator(".rows [data-key=rule]").bounding_box()["width"] > A4_WIDTH / 8
    assert page.evaluate("document.documentElement.scrollWidth") <= A4_WIDTH
    expect(page.locator(".legend .delete")).to_have_css("print-color-adjust", "exact")


def test_a_reason_that_stays_for_ever_lists_only_the_workloads_that_do(visit, tmp_path):
    stopped, running = objects.job("lab", "stopped", "succeeded"), objects.job("lab", "running", "running")
    page = visit(save(tmp_path / "active.json", stopped, running, *map(objects.workload, (stopped, running))))
    page.click("#for-ever button")
    expect(page.locator(ROWS)).to_contain_text("lab/job-stopped-")
    page.click("#by-reason button")
    expect(page.locator(ROWS)).to_have_count(2)


def test_any_one_of_50000_workloads_can_be_found(visit, tmp_path):
    finished = {"conditions": [objects.status_condition("Finished", at=30 * DAY)]}
    model = objects.custom(objects.KUEUE_API, "Workload", "lab", "model", status=finished, created=31 * DAY)
    many = (model | {"metadata": model["metadata"] | {"name": f"run-{n}-x", "uid": str(n)}} for n in range(50_000))
    page = visit(save(tmp_path / "large.json", *many))
    expect(page.locator("#count")).to_have_text("1 to 50 of 50,000")
    assert page.evaluate("document.querySelectorAll('*').length") < 2000
    page.fill("#search", "run-49999-x")
    expect(page.locator(ROWS)).to_contain_text("lab/run-49999-x")
    page.fill("#search", "")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("#count")).to_contain_text("1 to 2,000 of 50,000. No more are printed")


def test_what_stays_for_ever_has_its_own_section_only_if_there_is_any(visit, dump, hostile_dump):
    expect(visit(dump).locator("#for-ever")).to_have_count(0)
    page = visit(hostile_dump, viewport={"width": 360, "height": 740})
    rows = lines(page, "#for-ever tbody tr")
    assert [row.split()[0] for row in rows] == ["invalid-annotation", "owner-running"]
    assert rows[0].startswith("invalid-annotation 30d old correcting or removing the annotation 1 ")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.locator("#for-ever button").first.click()
    expect(page.locator(ROWS)).to_have_count(1)
