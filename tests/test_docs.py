import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def matches(pattern, folder, glob):
    texts = (path.read_text() for path in (ROOT / folder).rglob(glob))
    return {found for text in texts for found in re.findall(pattern, text, re.MULTILINE)}


def test_every_finding_code_has_a_section():
    codes = matches(r'\bcode ?= ?"([a-z-]+)"', "src", "*.py")
    assert len(codes) > 20
    assert codes - matches(r"^### `?([a-z-]+)`?$", "docs", "*.md") == set()
