"""Reads the manual's snippets."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="curl is not on the PATH")


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def commands(page, starting="", **stand_ins):
    """The words of each shell command that starts so, with placeholders replaced."""
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    for placeholder, value in stand_ins.items():
        text = text.replace(placeholder, value)
    found, pending = [], ""
    for line in text.splitlines(keepends=True):
        try:
            words, pending = shlex.split(pending + line, comments=True), ""
        except ValueError:  # a quotation goes on
            pending += line
        else:
            found += [words] * (bool(words) and " ".join(words).startswith(starting))
    return found


def exported(page):
    return dict(pair.split("=", 1) for words in commands(page, "export") for pair in words[1:])


def example(page, words, url):
    """The first config on the page that has these words, with its judges at this URL."""
    text = next(text for text in blocks(f"docs/{page}.md", "yaml") if words in text)
    settings = YAML(typ="safe", pure=True).load(text)
    for evaluator in settings["evaluators"]:
        evaluator.pop("rate", None)
        if "judge" in evaluator:
            evaluator["judge"]["base_url"] = url
    return "\n".join(f"{key}: {json.dumps(value)}" for key, value in settings.items())
