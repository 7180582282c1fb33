"""Two hosts on one cable, made of namespaces. They share the file system, and nothing else."""

import re
import subprocess
from pathlib import Path

from jobs import HANG_SECONDS, descendants

ADDRESSES = {"a": "192.0.2.1", "b": "192.0.2.2"}
CABLE = "cable"

OWN = "--net --uts --ipc --pid --mount --mount-proc --fork --kill-child"
ENTER = "nsenter --net --uts --ipc --pid --mount"


def boot(name):
    return (
        f"hostname {name}; ip link set lo up; ip link set {CABLE} up;"
        f"ip address add {ADDRESSES[name]}/24 dev {CABLE}"
    )


class Hosts:
    """Host b lies within a, so that a launcher on a can enter it, and so that both end with a."""

    def __init__(self, folder):
        self.shell = self._start(["unshare", "--map-root-user", *OWN.split()])
        (a,) = descendants(self.shell.pid)
        self.first_processes = {"a": a}
        self.inner_shell = self._start([*self.on("a"), "unshare", *OWN.split()])
        *_, b = descendants(self.inner_shell.pid)
        self.first_processes["b"] = b

        numbers = re.search(r"NSpid:(.*)", Path(f"/proc/{b}/status").read_text())[1].split()
        b_on_a = numbers[-2]
        self.run("a", f"ip link add {CABLE} type veth peer name {CABLE} netns {b_on_a}")
        for name in ADDRESSES:
            self.run(name, boot(name))
        self.remote_shell = folder / "remote-shell"
        self.remote_shell.write_text(f'#!/bin/sh\nshift\nexec {ENTER} -t {b_on_a} sh -c "$*"\n')
        self.remote_shell.chmod(0o755)

    @staticmethod
    def _start(command):
        """A host's first process, which lasts until its input is closed."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([*command, "sh", "-c", "echo; read _"], **pipes)
        assert process.stdout.readline() == b"\n"
        return process

    def on(self, name, folder="/"):
        """The words that run a command there."""
        target = f"--target={self.first_processes[name]}"
        enter = [*ENTER.split(), "--user", "--preserve-credentials", target]
        return [*enter, "env", f"--chdir={folder}"]

    def run(self, name, script):
        subprocess.run([*self.on(name), "sh", "-ec", script], check=True, timeout=HANG_SECONDS)

    def mpirun(self, program, folder, on_b=1):
        """Ranks 0 and 1 are on a, and the others on b."""
        settings = {
            "plm_rsh_agent": self.remote_shell,
            "pml": "ob1",
            "btl": "self,tcp",
            "btl_tcp_if_include": CABLE,
            "oob_tcp_if_include": CABLE,
            "mpi_yield_when_idle": 1,
        }
        words = [word for name, value in settings.items() for word in ("--mca", name, value)]
        slots = f"{ADDRESSES['a']}:2,{ADDRESSES['b']}:{on_b}"
        places = ["--host", slots, "--bind-to", "none", "-n", 2 + on_b]
        return [*self.on("a", folder), program, "--allow-run-as-root", *words, *places]

    def close(self):
        for process in (self.inner_shell, self.shell):
            process.communicate(timeout=HANG_SECONDS)
