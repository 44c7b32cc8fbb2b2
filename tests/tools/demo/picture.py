"""`python -m tests.tools.demo.picture` makes docs/usage.png from the top of the real page for the demo's month."""

import tempfile
from pathlib import Path

from tests.lab.browser import chromium
from tests.lab.product import run
from tests.tools.demo import month

WIDTH = 1120

with tempfile.TemporaryDirectory() as folder, chromium() as browser:
    month.make_store(store := f"{folder}/history.db")
    result = run("usage", *month.PERIOD, "--by", "label:team", "-o", "html", config={"history": {"url": store}})
    page = browser.new_page(viewport={"width": WIDTH, "height": 800})
    page.set_content(result.stdout)
    last = page.locator("#evicted").bounding_box()
    top = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 14}
    page.screenshot(path=Path(__file__).parents[3] / "docs" / "usage.png", full_page=True, clip=top)
