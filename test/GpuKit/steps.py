"""What each step of the check runs. A rehearsal runs the same files, on smaller samples."""

import importlib.util
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tasks import Task

KIT = Path(__file__).resolve().parent
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


@dataclass
class Machine:
    gpus: int
    """None, in a rehearsal."""
    scratch: Path

    @property
    def site(self):
        return self.scratch / "site"

    @property
    def device(self):
        return "cuda" if self.gpus else "cpu"

    @property
    def backend(self):
        return "cuda" if self.gpus else "threads"

    @property
    def tool(self):
        return self.site / "bin/shard-run"

    def variables(self):
        folders = [self.site, KIT / "test/Execution", KIT / "test/Python"]
        variables = {
            "PYTHONPATH": ":".join(map(str, folders)),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "TMPDIR": str(self.scratch),
            "OMP_NUM_THREADS": "1",
            "GLOO_SOCKET_IFNAME": "lo",
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_NET": "Socket",
            "NCCL_DEBUG": "WARN",
        }
        # Inductor's probe for vector instructions would take longer than all else.
        on_cpu = {"TORCHINDUCTOR_VEC_ISA_OK": "0", "ATEN_CPU_CAPABILITY": "default"}
        return variables if self.gpus else variables | on_cpu | {"CUDA_VISIBLE_DEVICES": ""}

    def torchrun(self, *command):
        """With a process on each GPU, up to four."""
        loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        ranks = f"--nproc-per-node={min(self.gpus, 4) or 1}"
        return [sys.executable, "-m", "torch.distributed.run", ranks, *loopback, *command]

    def native(self, program, *arguments):
        """A program of the kit, on the libraries of the wheel."""
        return [sys.executable, KIT / "native.py", KIT / "bin" / program, *arguments]

    def sanitized(self, name, command):
        if not self.gpus:
            return Task(f"{name}, without compute-sanitizer", [command])
        tool = shutil.which("compute-sanitizer") or shutil.which(
            "/usr/local/cuda/bin/compute-sanitizer"
        )
        # NCCL tries calls that may fail.
        flags = ["--error-exitcode=1", "--target-processes=all", "--report-api-errors=no"]
        flags += ["--launch-timeout=0", "--kernel-name-exclude", "kns=nccl"]
        missing = "" if tool else "the machine has no compute-sanitizer"
        return Task(
            f"{name}, under compute-sanitizer",
            [[tool, *flags, *command]],
            skip=missing,
            skip_on="Device not supported",
        )


def main_job(machine):
    corners = [sys.executable, KIT / "examples/mesh_gather/corners.py", machine.tool]
    training = [f"--device={machine.device}", f"--steps={20 if machine.gpus else 2}", "--check"]
    checkpoint = f"--checkpoint={machine.scratch / 'checkpoint'}"
    ranks = min(machine.gpus, 4) or 1
    return [
        Task(
            "the README's lookup and its backward",
            [machine.torchrun(KIT / "scenes.py", machine.device, "readme")],
        ),
        Task("a mesh gather by shard-run", [[*corners, ranks, "--backend", machine.backend]]),
        *(
            Task(
                f"the example {name}",
                [machine.torchrun(KIT / f"examples/{name}/{name}.py", *flags)],
            )
            for name, flags in (("mesh_graph_net", training), ("dlrm", [*training, checkpoint]))
        ),
    ]


def timings(machine):
    beside_torch = [sys.executable, KIT / "benchmarks/cuda/beside_torch.py"]
    kernels = machine.native("cuda-kernels-benchmark", 256)
    if machine.gpus:
        return [
            Task("beside a copy and PyTorch", [beside_torch], shows_output=True),
            Task("each of the runtime's kernels", [kernels]),
        ]
    return [
        Task("beside a copy and PyTorch", [[*beside_torch, "--device=cpu", "--mib=1"]]),
        Task("the kernels' benchmark loads, and finds no GPU", [kernels], status=1),
    ]


def shared_gpu(machine):
    def job(name, size, *scenes, per_node=0):
        """Not by torchrun, which would end the others when a rank dies."""
        store = machine.scratch / f"store-{size}-{per_node}-{scenes[0]}"
        commands = []
        for rank in range(size):
            place = [
                f"RANK={rank}",
                f"WORLD_SIZE={size}",
                f"LOCAL_RANK={rank % (machine.gpus or 1)}",
            ]
            # NCCL refuses two ranks on one GPU, unless it takes them for different hosts.
            place += [f"NCCL_HOSTID=rank-{rank}"] * (machine.gpus < size)
            if per_node:
                place.append(f"SHARDROUTE_NODE=node-{rank // per_node}")
            script = [sys.executable, KIT / "scenes.py", f"--store={store}", machine.device]
            commands.append(["env", *place, *script, *scenes])
        return Task(f"{size} processes: {name}", commands)

    scenes = ["readme", "ddp", "capture", "bad_position", "bad_step", "death"]
    return [
        job("torch.compile with reduce-overhead", 2, "compiled"),
        job(", ".join(scenes), 3, *scenes),
        job(f"peer memory: direct, {', '.join(scenes)}", 2, "direct", *scenes, per_node=2),
        job("peer memory on two nodes", 4, "direct", per_node=2),
    ]


def conformance(machine):
    def suite(program, *tests):
        return machine.native(program, f"--gtest_filter={':'.join(tests)}")

    def random_programs(seeds):
        flags = ["--tool", machine.tool, "--backend", machine.backend, "--no-shrink", "--jobs=4"]
        flags += ["--verbose"]
        ranks = f"--most-ranks={machine.gpus or 1}"
        return [sys.executable, "-m", "random_programs", seeds, ranks, *flags]

    on_threads = f"conformance-{machine.backend}"
    among_processes = suite(
        "conformance-cuda-processes",
        *("Communicator.MovesLargeBlocks", "Communicator.AStalledRank*", "Agreement.AMessage*"),
        *("Wait.*", "CallersCapture.AGraphKeeps*", "AheadOfTime.*"),
    )
    kernels = [*PYTEST, KIT / "test/Execution/test_kernels.py", f"--tool={machine.tool}"]
    kernels += [f"--backend={machine.backend}"]
    kernels += ["-n4"] * bool(importlib.util.find_spec("xdist")) if machine.gpus else ["-k=reduc"]
    folder = KIT / "test/Python/torch_ranks"
    ops = ["lookups", "bags", "distribute", "jagged", "convolution", "hashed", "streams"]
    ops += ["spellings", "steps"]
    files = [folder / f"test_{op}.py" for op in (ops if machine.gpus else ["jagged"])]
    torch_ops = [*PYTEST[1:], f"--confcutdir={folder}", *files, f"--device={machine.device}"]
    return [
        Task(
            "the conformance suite on threads",
            [suite(on_threads, "*" if machine.gpus else "*Plan*")],
        ),
        Task("a sample of it on five processes", [among_processes])
        if machine.gpus
        else Task("the suite for five processes loads, and finds no GPU", [among_processes], 77),
        machine.sanitized(
            "a sample of its kernels", suite(on_threads, "Route.*", "Rows.*", "Sort.*")
        ),
        Task("random programs", [random_programs("0:600" if machine.gpus else "0:100")]),
        machine.sanitized("more random programs", random_programs("600:700")),
        Task("every kind of generated kernel", [kernels]),
        Task("PyTorch's ops", [machine.torchrun(*torch_ops)]),
    ]


@dataclass
class Step:
    tasks: Callable[[Machine], list[Task]]
    seconds: int
    at_once: int


# With the installation, and the time that it takes to end what overruns, these stay under 600 s.
# A step also gets what the earlier ones have left of theirs.
STEPS = {
    "main": Step(main_job, 60, at_once=4),
    "timings": Step(timings, 130, at_once=1),
    "processes": Step(shared_gpu, 160, at_once=3),
    "conformance": Step(conformance, 190, at_once=7),
}
