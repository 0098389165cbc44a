"""Every relative link in the docs leads somewhere, and every repository path in them exists."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]

FOLDERS = r"\.ci|agents|benchmarks|compose|connectors|docs|examples|schemas|tests|tidegate|topics"
PATH = re.compile(rf"(?<![\w./-])(?:{FOLDERS})/[\w./*-]*")
CREATED_BY_THE_READER = {"compose/.env"}


@cache
def tokens(page):
    """The page's Markdown tokens in order, each block followed by the tokens inside it."""
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    found = tokens(page)
    titles = [found[n + 1].content for n, each in enumerate(found) if each.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Each relative link or image, with the file and the anchor that it names."""
    for token in tokens(page):
        if link := token.attrGet("href") or token.attrGet("src"):
            url = urlsplit(link)
            if not url.scheme:
                target = (page.parent / unquote(url.path)).resolve() if url.path else page
                yield link, target, unquote(url.fragment)


def broken_links(page):
    return [
        link
        for link, target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def missing_paths(page):
    """The paths in code spans and blocks that start at a top-level folder and match nothing."""
    code = [token.content for token in tokens(page) if token.type in ("code_inline", "fence")]
    paths = {path.rstrip(".") for text in code for path in PATH.findall(text)}
    return sorted(path for path in paths - CREATED_BY_THE_READER if not any(ROOT.glob(path)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_resolve(page):
    assert broken_links(page) == []
    assert missing_paths(page) == []


def test_the_index_links_to_every_page():
    index = ROOT / "docs/README.md"
    linked = {target for _, target, _ in links(index)}
    assert [page for page in index.parent.rglob("*.md") if page.resolve() not in linked] == [index]


def test_what_is_broken_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `good` title\n"
        "[a](#a-good-title) [b](page.md#a-good-title) [c](https://example.com/gone)\n"
        "[d](gone.md) [e](page.md#gone) ![f](gone.svg)\n"
        "`tests/conftest.py` `docs/*.md` `tests/gone.py`\n"
        "```sh\n# gone\nmake test ARGS=tests/gone\n```\n"
    )
    assert broken_links(page) == ["gone.md", "page.md#gone", "gone.svg"]
    assert missing_paths(page) == ["tests/gone", "tests/gone.py"]
