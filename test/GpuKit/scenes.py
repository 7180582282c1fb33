"""One rank of a PyTorch job. Each scene's results are compared with plain PyTorch on the CPU."""

import argparse
import copy
import gc
import os
import runpy
import sys
import time
import traceback
from datetime import timedelta
from pathlib import Path

import pytest
import shardroute
import shardroute.torch as sr
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Shard, init_device_mesh

ROWS_PER_RANK, WIDTH, IDS_PER_RANK = 500, 16, 96


class Job:
    def __init__(self, device):
        self.device, self.rank, self.size = device, dist.get_rank(), dist.get_world_size()
        self.mesh = init_device_mesh(device, (self.size,))
        # The same on all ranks, and whole numbers, whose sums are exact.
        self.generator = torch.Generator().manual_seed(0)
        self.whole = self.integers(50, self.size * ROWS_PER_RANK, WIDTH).float()

    def integers(self, end, *shape):
        return torch.randint(end, shape, generator=self.generator)

    def new_ids(self, count=IDS_PER_RANK):
        return self.integers(len(self.whole), self.size * count)

    def own(self, whole):
        return whole.chunk(self.size)[self.rank].to(self.device, copy=True)

    def cut(self, whole):
        return DTensor.from_local(self.own(whole), self.mesh, [Shard(0)])

    def expect(self, local, whole):
        torch.testing.assert_close(local.detach().cpu(), self.own(whole).cpu(), rtol=0, atol=0)

    def expect_lookup(self, ids, rows, gradient):
        """For the loss `rows.square().sum() / 2`."""
        self.expect(rows, self.whole[ids])
        self.expect(gradient, torch.zeros_like(self.whole).index_add(0, ids, self.whole[ids]))

    def capture(self, step):
        """What `step` returns, and a function that fills that anew."""
        if self.device == "cpu":
            outputs = step()
            return outputs, lambda: [
                old.copy_(new) for old, new in zip(outputs, step(), strict=True)
            ]
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            step()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            outputs = step()
        return outputs, graph.replay


def readme(job):
    made = runpy.run_path(str(Path(__file__).with_name("lookup.py")))
    sr.intercept(False)
    sr.check()
    assert made["rows"].device.type == job.device
    table, ids = (made[name].detach().full_tensor().cpu() for name in ("table", "ids"))
    table.requires_grad_()[ids].sum().backward()
    job.expect(made["rows"].to_local(), table.detach()[ids])
    job.expect(made["table"].grad.to_local(), table.grad)


def direct(job):
    """Forced, so that a world which has fallen back to NCCL fails here, with its reason."""
    table, options = job.cut(job.whole).requires_grad_(), shardroute.Options(strategy="direct")
    for count in (IDS_PER_RANK, 5000, IDS_PER_RANK):
        ids, table.grad = job.new_ids(count), None
        rows = sr.getitem(table, job.cut(ids), options=options)
        rows.backward(rows.detach())
        sr.check()
        job.expect_lookup(ids, rows.to_local(), table.grad.to_local())


def ddp(job):
    """Its all-reduces run beside the lookup's backward, on another communicator and stream."""
    torch.manual_seed(0)
    layers = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH) for _ in range(4)))
    on_device = copy.deepcopy(layers).to(job.device)
    model = torch.nn.parallel.DistributedDataParallel(on_device, bucket_cap_mb=0.001)
    table, whole = job.cut(job.whole).requires_grad_(), job.whole.clone().requires_grad_()
    for _ in range(5):
        ids = job.new_ids()
        model(sr.getitem(table, job.cut(ids)).to_local()).sum().backward()
        layers(whole[ids]).sum().backward()
    sr.check()
    close = {"rtol": 1e-3, "atol": 1e-3}
    torch.testing.assert_close(table.grad.to_local().cpu(), job.own(whole.grad).cpu(), **close)
    for ours, wanted in zip(on_device.parameters(), layers.parameters(), strict=True):
        torch.testing.assert_close(ours.grad.cpu() * job.size, wanted.grad, **close)


def capture(job):
    """Between replays, other calls take the graph's route and then evict its plan."""
    sr.configure(max_plans=1)
    table, ids = job.own(job.whole).requires_grad_(), job.own(job.new_ids())

    def step(positions=ids):
        rows = sr.getitem(table, positions)
        return rows.detach(), *torch.autograd.grad(rows, table, rows.detach())

    outputs, replay = job.capture(step)
    for count in (IDS_PER_RANK, 10, IDS_PER_RANK):
        other, replayed = job.new_ids(count), job.new_ids()
        between = step(job.own(other))
        ids.copy_(job.own(replayed))
        replay()
        sr.check()
        job.expect_lookup(other, *between)
        job.expect_lookup(replayed, *outputs)
    del replay
    sr.configure(max_plans=512)


def compiled(job):
    @torch.compile(mode="reduce-overhead", fullgraph=True)
    def model(table, ids):
        rows = sr.getitem(table * 2, ids) / 2
        return rows, rows.square().sum() / 2

    table = job.own(job.whole).requires_grad_()
    # It warms up, records, and then replays.
    for _ in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        ids, table.grad = job.new_ids(), None
        rows, loss = model(table, job.own(ids))
        loss.backward()
        sr.check()
        job.expect_lookup(ids, rows, table.grad)
    if job.device == "cuda":
        from torch._inductor.cudagraph_trees import get_manager

        manager = get_manager(torch.cuda.current_device(), create_if_none_exists=False)
        assert manager and any(manager.roots.values()), "no graph was recorded"


def bad_position(job):
    table, ids = job.cut(job.whole), job.new_ids()
    bad = ids.clone()
    bad[-1] = extent = len(job.whole)
    with pytest.raises(IndexError, match=f"position {extent} is out of range for extent {extent}"):
        sr.getitem(table, job.cut(bad))
        sr.check()
    job.expect(sr.getitem(table, job.cut(ids)).to_local(), job.whole[ids])
    sr.check()


def bad_step(job):
    """On a GPU, the steps that follow a bad id are taken before it is raised, and do nothing."""
    plain = torch.nn.Embedding.from_pretrained(job.whole.clone(), freeze=False, sparse=True)
    ours = sr.nn.shard_embeddings(copy.deepcopy(plain).to(job.device), job.mesh)
    theirs, optimizer = torch.optim.SparseAdam([plain.weight]), sr.optim.SparseAdam([ours.weight])

    def step(table, optimizer, ids, divisor=1):
        optimizer.zero_grad()
        (table(ids).square().sum() / divisor).backward()
        optimizer.step()

    for _ in range(2):
        bad, ids = job.new_ids(), job.new_ids()
        bad[-1] = len(job.whole)
        with pytest.raises(IndexError, match="out of range"):
            step(ours, optimizer, job.own(bad))
            step(ours, optimizer, job.own(ids))
            sr.check()
        step(ours, optimizer, job.own(ids))
        step(plain, theirs, ids, job.size)
    torch.testing.assert_close(ours.weight.to_local(), job.own(plain.weight))
    sr.check()


def death(job):
    """The others wait in `item()`, where only the watchdog can free them. They must then exit."""
    timeout = 15
    sr.configure(timeout=timeout)
    table, ids = job.cut(job.whole), job.cut(job.new_ids())
    sr.getitem(table, ids)
    sr.check()
    dist.all_reduce(torch.zeros(1))
    if job.rank == job.size - 1:
        os._exit(bool(failed))
    start = time.monotonic()
    with pytest.raises(shardroute.AbortedError) as caught:
        sr.getitem(table, ids).to_local().sum().item()
    print(f"after {time.monotonic() - start:.1f} s: {caught.value}")
    assert time.monotonic() - start < 2 * timeout


SCENES = {
    each.__name__: each
    for each in (readme, direct, ddp, capture, compiled, bad_position, bad_step, death)
}
failed = []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--store", help="a file in which the ranks meet; by default, as torchrun says"
    )
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("scenes", nargs="+", choices=SCENES)
    options = parser.parse_args()
    if options.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if options.device == "cuda" else "gloo",
        init_method=options.store and f"file://{options.store}",
        rank=int(os.environ["RANK"]),
        world_size=int(os.environ["WORLD_SIZE"]),
        timeout=timedelta(seconds=90),
    )
    job = Job(options.device)
    for name in options.scenes:
        start = time.monotonic()
        try:
            SCENES[name](job)
        except (Exception, pytest.fail.Exception):
            traceback.print_exc()
            failed.append(name)
        verdict = "FAILED" if name in failed else "passed"
        print(f"rank {job.rank}: {name} {verdict} in {time.monotonic() - start:.1f} s")
        gc.collect()
    if "death" not in options.scenes:
        dist.destroy_process_group()
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
