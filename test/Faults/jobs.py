"""Starts jobs of real processes, finds their ranks, and sees what they leave behind."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

# Only tells a hang from an end.
HANG_SECONDS = 90

LOOKUP = """\
shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>
func.func @main(%table: tensor<?x3xf32> {shard.sharding = #rows},
                %index: tensor<?xi64> {shard.sharding = #rows})
    -> (tensor<?x3xf32> {shard.sharding = #rows}) {
  %rows = shard.getitem %table[%index] : tensor<?x3xf32>, tensor<?xi64> -> tensor<?x3xf32>
  return %rows : tensor<?x3xf32>
}
"""
# Its output takes a write for each element, which leaves time to interrupt it.
COLUMNS = LOOKUP.replace("#rows}) {", "#shard.sharding<@m, [shard(1)]>}) {")

TABLE = np.arange(36, dtype=np.float32).reshape(12, 3)
INDEX = np.arange(30_000) * 7 % 12
EARLIER = b"an earlier output"

INPUTS = ["--input=table.npy", "--input=index.npy"]
ONCE = ["lookup.mlir", *INPUTS, "--output=out/rows.npy"]
ENDLESS = [*ONCE, "--repeat=10000000", "--stats=out/stats.json"]
SLOW_TO_WRITE = ["columns.mlir", "--input=table.npy", "--input=long.npy", "--output=out/rows.npy"]


def write_files(folder):
    (folder / "lookup.mlir").write_text(LOOKUP)
    (folder / "columns.mlir").write_text(COLUMNS)
    np.save(folder / "table.npy", TABLE)
    np.save(folder / "index.npy", INDEX)
    np.save(folder / "long.npy", np.zeros(2_000_000, np.int8))
    (folder / "out").mkdir()
    (folder / "out/rows.npy").write_bytes(EARLIER)


def wait_for(condition, what):
    deadline = time.monotonic() + HANG_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.01)
    return found


def parents():
    """The parent of each process that is alive."""
    found = {}
    for process in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            state, parent, *_ = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
            if state not in "ZX":
                found[int(process)] = int(parent)
    return found


def descendants(process):
    """Parents come before their children."""
    family, everyone = [process], parents()
    for member in family:
        family += [child for child, parent in everyone.items() if parent == member]
    return family[1:]


def shared_files(process):
    """Those that it has mapped as shared memory."""
    lines = map(str.split, Path(f"/proc/{process}/maps").read_text().splitlines())
    return {Path(words[5]) for words in lines if words[1] in ("rw-s", "r--s") and words[5:]}


class Job:
    """A command in a folder of `write_files`."""

    def __init__(self, command, folder, **options):
        self.folder = folder
        self.log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=self.log,
            # A shell has its background jobs ignore this signal.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **options,
        )
        self.ranks, self.shared = {}, set()

    def output(self):
        self.log.seek(0)
        return self.log.read()

    def wait_for(self, condition, what):
        def check():
            ended = self.process.poll() is not None
            found = condition()
            assert found or not ended, self.output()
            return found

        return wait_for(check, what)

    def rank(self, number, variable="OMPI_COMM_WORLD_RANK"):
        def find():
            for process in descendants(self.process.pid):
                with suppress(OSError):
                    settings = Path(f"/proc/{process}/environ").read_bytes().split(b"\0")
                    if f"{variable}={number}".encode() in settings:
                        return process
            return None

        if number not in self.ranks:
            self.ranks[number] = self.wait_for(find, f"rank {number}")
        return self.ranks[number]

    def open_outputs(self, process):
        """The sizes of the files in out/ that a process has open."""
        sizes = []
        with suppress(OSError):
            for link in Path(f"/proc/{process}/fd").iterdir():
                if link.readlink().parent == self.folder / "out":
                    sizes.append(link.stat().st_size)
        return sizes

    def wait_until_running(self, ranks):
        """Until all have compiled, and rank 0 has reserved the outputs."""
        first, *_ = processes = [self.rank(number) for number in range(ranks)]
        self.wait_for(lambda: self.open_outputs(first), "the outputs to be reserved")
        self.shared = set().union(*map(shared_files, processes))

    def wait_until_writing(self, process):
        self.wait_for(lambda: any(self.open_outputs(process)), "half an output")

    def succeed(self):
        assert self.process.wait(HANG_SECONDS) == 0, self.output()
        return self.output()

    def fail(self):
        """Requires a failure that leaves nothing behind, and returns what was printed."""
        assert self.process.wait(HANG_SECONDS) != 0, self.output()
        self.require_no_rank_or_output()
        assert not [path for path in self.shared if path.exists()]
        return self.output()

    def require_no_rank_or_output(self):
        wait_for(lambda: parents().keys().isdisjoint(self.ranks.values()), "the ranks to end")
        assert os.listdir(self.folder / "out") == ["rows.npy"], self.output()
        assert (self.folder / "out/rows.npy").read_bytes() == EARLIER

    def close(self):
        if self.process.poll() is None:
            for process in (*descendants(self.process.pid), self.process.pid):
                with suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            self.process.wait()
        self.log.close()
