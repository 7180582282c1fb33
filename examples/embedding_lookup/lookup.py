"""Runs lookup.mlir with a different number of ids on each rank, and checks the rows.

usage: lookup.py [SHARD_RUN]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def main(tool: str = "shard-run") -> None:
    rng = np.random.default_rng(0)
    table = rng.normal(size=(1000, 16)).astype(np.float32)
    batches = [rng.integers(len(table), size=count) for count in (40, 0, 7)]
    batches[0][-5:] = -1

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "table.npy", table)
        for rank, ids in enumerate(batches):
            np.save(folder / f"ids.{rank}.npy", ids)
        command = [tool, str(Path(__file__).with_name("lookup.mlir")), "--ranks", str(len(batches))]
        command += ["--input", f"{folder}/table.npy", "--input", f"{folder}/ids.{{rank}}.npy"]
        subprocess.run([*command, "--output", f"{folder}/rows.{{rank}}.npy"], check=True)

        for rank, ids in enumerate(batches):
            rows = np.load(folder / f"rows.{rank}.npy")
            np.testing.assert_array_equal(rows, np.where(ids[:, None] == -1, 0, table[ids]))
            print(f"rank {rank} asked for {len(ids)} rows, and got them")


if __name__ == "__main__":
    main(*sys.argv[1:])
