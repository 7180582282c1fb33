"""Runs a training step of stage.mlir on four ranks, and checks it against numpy.

usage: stage.py [SHARD_RUN [FLAG...]]
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

PROGRAM = Path(__file__).with_name("stage.mlir")
SAMPLES, LONGEST_BAG, WIDTH, LEARNING_RATE = 16, 6, 8, 0.125


def numbers_in(pattern: str) -> list[int]:
    return [int(word) for word in re.findall(pattern, PROGRAM.read_text())[0].split(",")]


def main(tool: str = "shard-run", *flags: str) -> None:
    features, rows = numbers_in(r"#features = array<i64:(.*)>"), numbers_in(r"#rows = \[([^]]*)")
    ranks, first_rows = len(features), np.cumsum([0, *rows])
    cuts = first_rows[np.cumsum(features)[:-1]]
    rng = np.random.default_rng(0)
    tables = rng.normal(size=(sum(rows), WIDTH)).astype(np.float32)
    lengths = rng.integers(LONGEST_BAG + 1, size=(ranks, len(rows), SAMPLES))
    gradient = rng.normal(size=(*lengths.shape, WIDTH)).astype(np.float32)

    # Each id's rank, feature and sample, in the order in which ranks pack them.
    bags = np.unravel_index(np.repeat(np.arange(lengths.size), lengths.ravel()), lengths.shape)
    ids = rng.integers(np.array(rows)[bags[1]])
    values = np.zeros((ranks, lengths[0].size * LONGEST_BAG), np.int64)
    for rank in range(ranks):
        values[rank, : lengths[rank].sum()] = ids[bags[0] == rank]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        words = [tool, *flags, str(PROGRAM), "--entry=train", f"--ranks={ranks}"]
        inputs = [np.split(tables, cuts), list(lengths), list(values), list(gradient)]
        for number, parts in enumerate(inputs):
            words.append(f"--input={folder}/in{number}.{{rank}}.npy")
            for rank, part in enumerate(parts):
                np.save(folder / f"in{number}.{rank}.npy", part)
        words += [f"--output={folder}/{result}.{{rank}}.npy" for result in ("pooled", "tables")]
        subprocess.run([*words, f"--stats={folder}/stats.json"], check=True)
        pooled = np.stack([np.load(folder / f"pooled.{rank}.npy") for rank in range(ranks)])
        updated = np.concatenate([np.load(folder / f"tables.{rank}.npy") for rank in range(ranks)])
        exchanges = json.loads((folder / "stats.json").read_text())["ranks"][0]["exchanges"]

    used = first_rows[bags[1]] + ids
    sums, stepped = np.zeros(gradient.shape), tables.astype(np.float64)
    np.add.at(sums, bags, tables[used])
    np.add.at(stepped, used, -LEARNING_RATE * gradient[bags])
    np.testing.assert_allclose(pooled, sums, atol=1e-5)
    np.testing.assert_allclose(updated, stepped, atol=1e-5)
    changed = np.flatnonzero((updated != tables).any(axis=1))
    np.testing.assert_array_equal(changed, np.unique(used))
    print(f"{len(ids)} ids were pooled, and the step changed {len(changed)} of {len(tables)} rows")
    for exchange in exchanges:
        print(f"rank 0 sent {exchange['bytes_sent']} bytes in {exchange['name']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
