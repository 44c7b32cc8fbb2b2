"""`python -m tests.tools.demo.picture` makes the pictures in docs/ from the tops of the demo's real pages."""

import tempfile
from pathlib import Path

import yaml

from tests.lab.browser import chromium
from tests.lab.objects import namespace, pod
from tests.lab.product import run
from tests.report.dumps import save
from tests.tools.demo import cluster, month

DOCS = Path(__file__).parents[3] / "docs"
WIDTH = 1120


def draw(browser, html, last_section, name):
    page = browser.new_page(viewport={"width": WIDTH, "height": 800})
    page.set_content(html)
    last = page.locator(last_section).bounding_box()
    top = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 14}
    page.screenshot(path=DOCS / name, full_page=True, clip=top)


with tempfile.TemporaryDirectory() as folder, chromium() as browser:
    month.make_store(store := f"{folder}/history.db")
    usage = run("usage", *month.PERIOD, "--by", "label:team", "-o", "html", config={"history": {"url": store}})
    draw(browser, usage.stdout, "#evicted", "usage.png")

    a_pod = pod("ci", "runner")  # With no pod in a namespace, a dump proves no orphan there.
    dump = save(Path(folder, "dump.json"), *cluster.made_up()[1], a_pod, *map(namespace, cluster.NAMESPACES))
    policy = yaml.safe_load(cluster.POLICY.format(store=store))
    report = run("report", "--from-file", "-", "-o", "html", config=policy, stdin=dump.read_text())
    draw(browser, report.stdout, "#for-ever", "report.png")
