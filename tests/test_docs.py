"""The manual: its links lead somewhere, and it names every option."""

import re
from pathlib import Path

import pytest

from yolov3.engine.options.base import flag
from yolov3.engine.options.check import CheckOptions
from yolov3.engine.options.detect import DetectOptions
from yolov3.engine.options.export import ExportOptions
from yolov3.engine.options.train import TrainOptions
from yolov3.engine.options.val import ValOptions

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    links = re.findall(r"\]\((?!https?://)([^)]+)\)", prose(page))
    assert [link for link in links if not resolves(link, page)] == []


@pytest.mark.parametrize("options", [TrainOptions, ValOptions, DetectOptions, ExportOptions, CheckOptions])
def test_every_option_is_in_the_manual(options):
    text = "\n".join(page.read_text(encoding="utf-8") for page in MANUAL)
    flags = {flag(declared.name) for declared in options.declarations()}
    assert flags - set(re.findall(r"--[\w-]+", text)) == set()
