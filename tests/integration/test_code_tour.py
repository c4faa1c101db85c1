"""The pages that describe the code keep in step with it."""

import re

import pytest
from support.stack import ROOT


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_the_files_that_a_page_names_exist(page):
    folders = "config|connectors|core|daemon|docs|scripts|tests"
    paths = re.findall(rf"`((?:{folders})/[\w/.-]+)`", (ROOT / page).read_text())
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_examples_for_contributors_are_from_the_code():
    page = (ROOT / "CONTRIBUTING.md").read_text()
    examples = re.findall(r"```cpp\n *// (\S+)\n(.*?)```", page, re.DOTALL)
    assert examples
    for path, example in examples:
        source = (ROOT / path).read_text()
        assert [line for line in example.splitlines() if line.strip() not in source] == [], path
