import re
import shlex
from functools import partial
from pathlib import Path

import pytest

import umrl
from umrl.flags import parse

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readme_example_runs(tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(umrl, "train", partial(umrl.train, preset="smoke"))
    names = {}
    exec(code, names)
    assert len(names["result"].returns) == 3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    text = page.read_text("utf-8")
    for command in re.findall(
        r"^umrl ((?:run|check|train|adapt|compare|video|export) .*)", text, re.MULTILINE
    ):
        words = shlex.split(command, comments=True)
        assert parse(words)["command"] == words[0]
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()
