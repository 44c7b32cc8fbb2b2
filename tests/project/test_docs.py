"""The manual says what the code does."""

import re
from contextlib import suppress
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry

from kueue_gc.config.load import CONFIG_VARIABLE, VARIABLES
from kueue_gc.config.settings import Settings
from kueue_gc.console.gauges import ReplaceableGauge
from kueue_gc.core.decision import Reason
from kueue_gc.core.owner_rules import BUILT_IN
from kueue_gc.daemon.metrics import Metrics
from kueue_gc.diagnosis.audit.gauges import AuditGauges
from kueue_gc.sweep.outcome import Outcome
from tests.core.planning import settings_of

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("tests/**/README.md")])


def table(page, heading):
    """The cells of the first table under a heading."""
    below = (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1]
    rows = re.search(r"(?m)(^\|.*\n)+", below)[0].splitlines()[2:]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in rows]


def test_the_decision_table_has_each_reason_with_its_action():
    rows = table("safety.md", "The decision")
    listed = {(row[2].strip("*"), word) for row in rows for word in re.findall("`(.*?)`", row[3]) if word != "never"}
    assert listed == {(reason.action, reason) for reason in Reason}


def test_the_outcomes_and_the_owner_kinds_are_all_listed():
    assert [row[0].strip("`") for row in table("safety.md", "Outcomes")] == list(Outcome)
    kinds = {name for row in table("safety.md", "When an owner is done") for name in row[0].split(", ")}
    assert kinds - {"Pod group", "serving pods"} == {kind.name for kind in BUILT_IN}


def add_a_series(collector):
    """A metric shows the names of its labels only in a series, and takes one only with as many values as it has."""
    if isinstance(collector, ReplaceableGauge):
        collector.replace({("x",) * 9: 1})
    elif hasattr(collector, "labels"):
        for count in range(1, 10):
            with suppress(ValueError):
                collector.labels(*["x"] * count)


def test_the_metrics_are_listed_with_their_types_and_labels(monkeypatch):
    collectors = []
    monkeypatch.setattr(CollectorRegistry, "register", lambda _, collector: collectors.append(collector))
    metrics = Metrics()
    AuditGauges(metrics.registry)
    real = set()
    for collector in collectors:
        add_a_series(collector)
        for family in collector.collect():
            labels = ",".join(label for label in family.samples[0].labels if label != "le")
            name = family.name.removeprefix("kueue_gc_") + ("_total" if family.type == "counter" else "")
            if not name.startswith("process_"):
                real.add((f"`{name}{{{labels}}}`" if labels else f"`{name}`", family.type))
    assert {(row[0], row[1]) for row in table("metrics.md", "Metrics")} == real


def test_the_log_events_exist():
    source = "".join(path.read_text() for path in (ROOT / "gc").rglob("*.py"))
    events = [event for row in table("metrics.md", "Logs") for event in row[0].split(", ")]
    assert [event for event in events if event.replace("`", '"') not in source] == []


def examples():
    keys = {field.alias for field in Settings.model_fields.values()}
    for page in PAGES:
        for number, text in enumerate(re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text()), start=1):
            # The deployment page has chart values and manifests, which are not configs.
            if page.name != "deploy.md" or set(re.findall(r"(?m)^\w+", text)) <= keys - {"slack", "metrics"}:
                yield pytest.param(text, id=f"{page.name}-{number}")


@pytest.mark.parametrize("text", list(examples()))
def test_each_example_config_is_valid_and_changes_something(text):
    assert settings_of(text).model_dump() != settings_of("").model_dump()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_variables_lead_somewhere(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}
    service_links = {"KUEUE_GC_PORT", "KUEUE_GC_SERVICE_HOST"}
    assert set(re.findall(r"\bKUEUE_GC_\w+", text)) <= {*VARIABLES, CONFIG_VARIABLE, *service_links}
