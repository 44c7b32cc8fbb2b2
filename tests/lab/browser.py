"""Starts this machine's Chromium, and prints with it."""

import re
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.lab.tools import Unavailable

A4_WIDTH = 703  # This is in pixels, between the margins that the pages ask for.
_QUIET = "gpu quic background-networking component-update sync"


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        raise Unavailable("there is no chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in _QUIET.split())]
        yield playwright.chromium.launch(executable_path=path, args=flags)


def lay_out_for_a4(page):
    page.set_viewport_size({"width": A4_WIDTH, "height": 1000})
    page.emulate_media(media="print")


def sheets(pdf):
    return len(re.findall(rb"/Type /Page\b", pdf))
