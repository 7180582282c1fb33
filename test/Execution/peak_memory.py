"""Runs one rank under mpirun, and writes its peak memory in bytes to peak<rank>.json.

`resident` is the kernel's high-water mark, which includes the pages that it has read of its peers.
`own` leaves those out: it is the rank's anonymous pages and its arena, sampled every 5 ms.
"""

import os
import sys
import time
from contextlib import suppress


def own_bytes(process):
    with open(f"/proc/{process}/status") as status:
        total = sum(1024 * int(line.split()[1]) for line in status if line.startswith("RssAnon"))
    # It holds only its own arena open for writing.
    for entry in os.scandir(f"/proc/{process}/fd"):
        is_arena = os.readlink(entry).startswith("/memfd:shardroute")
        if is_arena and entry.stat(follow_symlinks=False).st_mode & 0o200:
            total += 512 * entry.stat().st_blocks
    return total


def main():
    process, own = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0
    while not (ended := os.wait4(process, os.WNOHANG))[0]:
        # A descriptor may have been closed, or the process be ending.
        with suppress(OSError):
            own = max(own, own_bytes(process))
        time.sleep(0.005)
    with open(f"peak{os.environ['OMPI_COMM_WORLD_RANK']}.json", "w") as report:
        report.write(f'{{"resident": {1024 * ended[2].ru_maxrss}, "own": {own}}}')
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    sys.exit(main())
