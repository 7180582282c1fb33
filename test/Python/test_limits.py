"""The library when its process has little address space."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import resource, shardroute
from programs import lookup

def leave(room):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + room, resource.getrlimit(resource.RLIMIT_AS)[1]))

def body(world):
    program = lookup()
    for step in (lookup, lambda: shardroute.compile(world, program, [(5, 3), (2,)])):
        leave(16 << 20)
        try:
            step()
        except MemoryError as error:
            print(error)
        leave(1 << 30)
        step()

shardroute.run_on_threads(1, body)
"""


def test_refuses_to_parse_or_compile_until_there_is_room():
    command = [sys.executable, "-B", "-c", f"import sys; sys.path.append(sys.argv[1]){SCRIPT}"]
    output = subprocess.check_output([*command, Path(__file__).parent], text=True)
    assert output.count("compiling needs 128 MiB of address space") == 2
