"""Runs the processes of a step until its time is up, and goes on after a failure."""

import os
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class Task:
    name: str
    commands: list
    """They run side by side, as the ranks of a job do."""
    status: int = 0
    """That of each command, if the task passes."""
    shows_output: bool = False
    skip: str = ""
    """Why it cannot run here."""
    skip_on: str = ""
    """What a tool prints if it cannot run here."""


def _end(processes):
    """Each leads a session of its own. torchrun passes the first signal on to its ranks."""
    sessions = {process.pid for process in processes if process.returncode is None}
    for number in (signal.SIGTERM, signal.SIGKILL):
        for member in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(ProcessLookupError, PermissionError):
                if os.getsid(member) in sessions:
                    os.kill(member, number)
        _wait(processes, time.monotonic() + 2)


def _wait(processes, deadline):
    """Whether all have ended by then."""
    try:
        for process in processes:
            process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        return False
    return True


def _run(task, deadline, folder, output, started):
    """What went wrong, or None."""
    processes = []
    try:
        for command in task.commands:
            words = [*map(str, command)]
            print(f"$ {shlex.join(words)}", file=output, flush=True)
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            processes.append(subprocess.Popen(words, cwd=folder, start_new_session=True, **streams))
        started += processes
        if not _wait(processes, deadline):
            return "ran out of time"
    except OSError as error:
        return str(error)
    finally:
        _end(processes)
    statuses = [process.returncode for process in processes]
    return None if set(statuses) == {task.status} else f"exit status {statuses}"


def run_tasks(tasks, seconds, at_once, folder, log, say):
    """Whether all passed. A task that hangs leaves those that wait their share of the time."""
    end, lock, started = time.monotonic() + seconds, threading.Lock(), []
    log.write_text("")

    def run_one(number, task):
        if task.skip:
            say(f"skipped  {task.name}: {task.skip}")
            return True
        start = time.monotonic()
        later_rounds = (len(tasks) - 1 - number) // at_once
        deadline = end - (end - start) * later_rounds / (2 * later_rounds + 2)
        with tempfile.TemporaryFile("a+", errors="replace") as output:
            trouble = _run(task, deadline, folder, output, started)
            output.seek(0)
            text = output.read()
        if trouble and task.skip_on and task.skip_on in text:
            say(f"skipped  {task.name}: {task.skip_on}")
            return True
        verdict = f"FAILED   {task.name}: {trouble}" if trouble else f"passed   {task.name}"
        with lock, log.open("a") as file:
            print(f"== {verdict}\n{text}", file=file)
            say(f"{verdict} ({time.monotonic() - start:.0f} s)")
            lines = [line for line in text.splitlines() if not line.startswith("$ ")]
            for line in lines if task.shows_output else lines[-15:] if trouble else []:
                say(f"    {line}")
        return not trouble

    with ThreadPoolExecutor(at_once) as threads:
        try:
            return all([*threads.map(run_one, range(len(tasks)), tasks)])
        finally:
            _end(started)
