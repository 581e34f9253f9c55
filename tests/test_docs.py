"""The manual's commands and links, checked without running anything."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from faceyolo.cli import main
from faceyolo.cli.parser import Parser

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "weights/README.md", *sorted(ROOT.glob("docs/*.md"))]


def documented_commands():
    """Each line of a `sh` block that calls one of our programs, from that program's name on."""
    for page in PAGES:
        for block in re.findall(r"^```sh\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL):
            for line in block.replace("\\\n", " ").splitlines():
                words = shlex.split(re.sub(r"\[(--[^\]]*)\]", r"\1", line), comments=True)
                starts = [index for index, word in enumerate(words) if word == "faceyolo" or word.endswith(".py")]
                if starts:
                    yield pytest.param(words[starts[0] :], id=f"{page.name}: {' '.join(words[starts[0] :])[:60]}")


class Parsed(BaseException):
    pass


@pytest.mark.parametrize("words", list(documented_commands()))
def test_every_documented_command_parses(words, monkeypatch):
    parse_args = Parser.parse_args

    def parse_and_stop(*arguments):
        parse_args(*arguments)
        raise Parsed

    monkeypatch.setattr(Parser, "parse_args", parse_and_stop)
    monkeypatch.setattr(sys, "argv", words)
    monkeypatch.syspath_prepend((ROOT / words[0]).parent)
    with pytest.raises(Parsed):
        main() if words[0] == "faceyolo" else runpy.run_path(str(ROOT / words[0]), run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_no_commands_help_waits_for_a_library():
    program = """
import contextlib, sys
from faceyolo.cli import COMMANDS, main
for name in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([name, "--help"])
assert not {"numpy", "torch", "pydantic", "yaml", "PIL"} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "usage: faceyolo download" in done.stdout, done.stderr
