import pkgutil
import re

from docs.make_reference import build_reference
from tests.installation import REPOSITORY_ROOT


def test_reference_matches_generated_text():
    assert (REPOSITORY_ROOT / "docs/reference.md").read_text() == build_reference() + "\n"


def test_links_point_to_existing_files():
    pages = [REPOSITORY_ROOT / "README.md", *REPOSITORY_ROOT.glob("docs/*.md")]
    links = [
        page.parent / link
        for page in pages
        for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    ]
    assert len(links) > 10
    assert [link for link in links if not link.exists()] == []


def test_development_page_names_existing_code():
    page = (REPOSITORY_ROOT / "docs/development.md").read_text()
    dotted_names = re.findall(r"`((?:study|attacks)\.[\w.]+)`", page)
    paths = re.findall(r"`((?:study|attacks|tests)/[\w./]+)`", page)
    assert len(dotted_names) > 10
    for name in dotted_names:
        pkgutil.resolve_name(name)
    assert [path for path in paths if not (REPOSITORY_ROOT / path).exists()] == []
