"""A brake that is declared once reaches the report and the docs."""

import re
from pathlib import Path
from unittest.mock import patch

from kueue_gc.sweep.brakes import catalog
from kueue_gc.sweep.brakes.brake import Brake, Cause, HeldBack
from tests.sweep.brakes.plans import SETTINGS, plan

DOC = Path(__file__).parents[3] / "docs" / "brakes.md"


class AtMostTwo(Brake):
    def before_sweep(self, plan, stop):
        self.due = len(plan.due())

    def holding(self):
        return HeldBack(Cause.TRIPPED, f"{self.due} are due") if self.due > 2 else None


def test_a_report_shows_a_brake_that_was_added_to_the_catalog_and_nowhere_else():
    with patch.object(catalog, "configured_brakes", return_value=[AtMostTwo()]):
        shown = [[each.detail for each in catalog.would_hold_back(plan(due), SETTINGS, [])] for due in (2, 3)]
    assert shown == [[], ["3 are due"]]


def test_the_docs_list_every_cause_in_the_order_in_which_they_are_reported():
    rows = re.findall(r"(?m)^\| `([a-z-]+)` \|.*\| (error|success) \| [01] \|$", DOC.read_text())
    assert rows == [(cause.value, "error" if cause.is_fault else "success") for cause in Cause]
