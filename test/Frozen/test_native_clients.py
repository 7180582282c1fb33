"""Builds each release's project in C and C++ against an installation, and runs its tests."""

import subprocess
from pathlib import Path

import pytest

PROJECTS = sorted(Path(__file__).parent.glob("*/native"))


@pytest.mark.parametrize("project", PROJECTS, ids=lambda project: project.parent.name)
def test_a_project_builds_and_passes(project, prefix, tmp_path):
    for command in (
        ["cmake", "-GNinja", "-S", project, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}"],
        ["cmake", "--build", tmp_path],
        ["ctest", "--test-dir", tmp_path, "--output-on-failure", "--no-tests=error"],
    ):
        subprocess.run(command, check=True)

    # The project does without a backend that it cannot find, which must not hide a broken one.
    links = (tmp_path / "build.ninja").read_text()
    assert not [each.name for each in prefix.rglob("*.a") if each.name not in links]
