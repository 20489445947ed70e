"""The manual's commands and Python examples run, page by page, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Each `sqnet` command, and each Python block with those before it, as a command to run."""
    script = ""
    for language, body in re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S):
        if language == "python":
            script += body
            continue
        if script:
            yield ["-c", script]
            script = ""
        for line in body.replace("\\\n", " ").splitlines():
            if line.startswith("sqnet "):
                yield ["-m", *shlex.split(line, comments=True)]
    if script:
        yield ["-c", script]


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_examples_run(page, tmp_path):
    # What the scripts in examples/ write, since PyTorch and TensorFlow are too large to test with.
    shutil.copytree(ROOT / "tests" / "walkthroughs", tmp_path, dirs_exist_ok=True)
    for arguments in examples(page):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{arguments}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])
