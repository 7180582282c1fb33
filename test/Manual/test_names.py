"""What the manual names exists: pages, headings, files, flags, passes and packages."""

import re
import subprocess
from pathlib import Path

import pytest
from pages import PAGES, ROOT, prose_of, text_of


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor of each that stays within the checkout."""
    prose = re.sub(r"`[^`]*`", "code", prose_of(page))
    for path, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", prose):
        yield ((ROOT / page).parent / (path or Path(page).name)).resolve(), anchor


def printed_by(*command):
    return subprocess.check_output(command, input="", stderr=subprocess.STDOUT, text=True)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in links_of(page):
        assert path.exists()
        assert not anchor or anchor in anchors_of(path), f"{path.name} has no heading #{anchor}"


def test_the_readme_leads_to_every_page():
    linked = {path for path, _ in links_of("README.md")}
    assert [page for page in PAGES if ROOT / page not in linked] == ["README.md"]


@pytest.mark.parametrize("page", PAGES)
def test_files_exist(page):
    folders = "benchmarks|cmake|docs|examples|include|lib|python|scripts|test|tools"
    paths = re.findall(rf"(?<![\w/.-])(?:{folders})/[\w./*-]*[\w*]", text_of(page))
    assert not [path for path in paths if not any(ROOT.glob(path))]


def test_every_example_is_listed():
    listed = re.findall(r"^\| `(\w+)` \|", text_of("docs/getting-started.md"), re.MULTILINE)
    assert set(listed) == {path.parent.name for path in ROOT.glob("examples/*/*")}


def test_the_flags_are_those_of_the_tool(tools):
    cells = re.findall(r"^\| (`--.*?) \|", text_of("docs/shard-run.md"), re.MULTILINE)
    offered = re.findall(r"^  (--[\w-]+)", printed_by(tools / "shard-run", "--help"), re.MULTILINE)
    assert set(re.findall(r"--[\w-]+", " ".join(cells))) == set(offered)


@pytest.mark.parametrize(("name", "options"), [("spmd", "=vjp"), ("cpu", ""), ("cuda", "")])
def test_the_pipelines_run_these_passes(tools, name, options):
    def listed_for(name):
        cell = re.search(rf"^\| `--shard-{name}-pipeline` \|.*\|(.*)\|$", page, re.MULTILINE)[1]
        return re.findall(r"`([\w-]+)`", cell)

    page = text_of("docs/passes.md")
    listed = listed_for(name)
    if name == "cuda":
        shared = listed_for("cpu")
        listed = shared[: shared.index(listed[0])] + listed
    flag = f"--shard-{name}-pipeline{options}"
    dump = printed_by(tools / "shard-opt", flag, "--dump-pass-pipeline")
    assert listed == re.findall(r"\bshard-([\w-]+)", dump)


def test_the_packages_are_those_that_the_build_installs():
    packages = re.search(r"^apt install (.*)", text_of("docs/install.md"), re.MULTILINE)[1]
    assert set(packages.split()) <= set(text_of("scripts/setup.sh").split())
