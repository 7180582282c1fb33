"""A step goes on after a failure or a hang, and ends what it has started."""

from pathlib import Path

import pytest
from tasks import Task, run_tasks


@pytest.fixture
def run(tmp_path):
    def run(*tasks, seconds=60):
        said = []
        passed = run_tasks(tasks, seconds, 1, tmp_path, tmp_path / "log", said.append)
        return passed, "\n".join(said), (tmp_path / "log").read_text()

    return run


def shell(name, *lines, **fields):
    return Task(name, [["sh", "-c", line] for line in lines], **fields)


def test_a_failure_shows_its_output_and_stops_nothing(run):
    passed, said, log = run(
        shell("first", "true", "echo trouble; exit 3"),
        Task("second", [["/no/such/program"]]),
        shell("third", "echo fine"),
    )
    assert not passed
    assert "FAILED   first: exit status [0, 3]" in said
    assert "    trouble" in said
    assert "FAILED   second" in said
    assert "passed   third" in said
    assert "\nfine\n" in log


def test_a_hang_is_ended_and_leaves_time_for_the_next_task(run, tmp_path):
    hang = shell("hang", "trap '' TERM; timeout 600 sh -c 'echo $$ >pid; exec sleep 600'")
    passed, said, _ = run(hang, shell("next", "true"), seconds=12)
    assert not passed
    assert "FAILED   hang: ran out of time" in said
    assert "passed   next" in said
    assert not Path("/proc", (tmp_path / "pid").read_text().strip()).exists()


def test_a_skip_gives_its_reason_and_is_no_pass(run):
    passed, said, _ = run(
        shell("absent", "exit 1", skip="no tool"), shell("odd", "exit 77", status=77)
    )
    assert passed
    assert "skipped  absent: no tool" in said
    assert "passed   odd" in said


def test_a_tool_that_refuses_the_machine_is_skipped(run):
    passed, said, _ = run(shell("tool", "echo Not here; exit 1", skip_on="Not here"))
    assert passed
    assert said == "skipped  tool: Not here"
