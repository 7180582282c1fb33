"""Builds and starts the peers, and reads what they print."""

import importlib.util
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from case import Case
from processes import mpirun, output_of

COMPILER = "clang++-22"
SOURCES = Path(__file__).resolve().parent

# Frameworks allocate in every call. With a heap that never shrinks, on huge pages, they pay no
# more for page faults and TLB misses than the contenders whose buffers are made once.
MALLOC = {"mmap_max": 0, "trim_threshold": 2**40, "arena_max": 1, "hugetlb": 1}
FRAMEWORK_ENVIRONMENT = {
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in MALLOC.items()),
    "PYTHONPATH": str(SOURCES.parent),
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "JAX_PLATFORMS": "cpu",
    "JAX_NUM_CPU_DEVICES": "2",
}

# A variant that takes this many times as long as its contender's best is not run again.
HOPELESS = 2

# Step, contender and variant.
Variant = tuple[str, str, str]


class Peer:
    def __init__(
        self, command: Sequence[str | Path], case: Case, environment: Mapping[str, str]
    ) -> None:
        for name in ("table", "index", "gradient", "gather", "adjoint"):
            case.file(name)
        kind = "invariant" if case.workload.invariant else "varying"
        self._command = [*command, case.folder, str(case.workload.timed_calls), kind]
        self._environment = environment
        self._times: dict[Variant, float] = {}
        self.failures: dict[Variant, str] = {}

    def run_round(self) -> None:
        best = self._best_times()
        slow = [key for key, time in self._times.items() if time > HOPELESS * best[key[:2]]]
        left_out = ["/".join(key) for key in [*slow, *self.failures]]
        for line in output_of([*self._command, *left_out], self._environment).splitlines():
            step, contender, variant, outcome = line.split(maxsplit=3)
            key = (step, contender, variant)
            if outcome.startswith("fails "):
                self.failures[key] = outcome.removeprefix("fails ")
            else:
                self._times[key] = min(float(outcome), self._times.get(key, float("inf")))

    def outcomes(self) -> dict[tuple[str, str], float | str]:
        """For a step and a contender, its best time; it fails only if all its variants do."""
        return {**{key[:2]: "fails" for key in self.failures}, **self._best_times()}

    def best_variant(self, step: str, contender: str) -> str:
        times = {key[2]: time for key, time in self._times.items() if key[:2] == (step, contender)}
        return min(times, key=times.__getitem__)

    def _best_times(self) -> dict[tuple[str, str], float]:
        best: dict[tuple[str, str], float] = {}
        for key, time in self._times.items():
            best[key[:2]] = min(time, best.get(key[:2], time))
        return best


def _compile(driver: str, name: str, width: int, build: Path) -> Path:
    program = build / f"{name}-{width}"
    if not program.exists():
        flags = ["-std=c++20", "-O3", "-march=native", "-pthread", f"-DROW_WIDTH={width}"]
        command = [
            driver,
            *flags,
            "-DOMPI_SKIP_MPICXX",
            f"{SOURCES / name}.cpp",
            "-o",
            str(program),
        ]
        output_of(command, {"OMPI_CXX": COMPILER})
    return program


def peers_for(case: Case, build: Path) -> list[Peer]:
    """Leaves out a framework that is not installed. Compiled programs are kept in `build`."""
    width = case.workload.width
    peers = [
        Peer([_compile(COMPILER, "CopyLimit", width, build)], case, {}),
        Peer([*mpirun(2), _compile("mpicxx", "CountedMpi", width, build)], case, {}),
    ]
    for package in filter(importlib.util.find_spec, ("torch", "jax")):
        command = [sys.executable, "-m", f"peers.{package}_main"]
        peers.append(Peer(command, case, FRAMEWORK_ENVIRONMENT))
    return peers
