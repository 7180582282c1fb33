"""Runs layer.mlir on 4 ranks with its gradients, and checks the output and the traffic.

usage: experts.py [SHARD_RUN]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
RANKS, CHOICES, SEATS = 4, 2, 160


def token_by_token(x: Floats, router: Floats, w1: Floats, w2: Floats) -> Floats:
    y, taken = np.zeros_like(x), np.zeros(len(w1), int)
    for token, scores in enumerate(x @ router):
        experts = np.argsort(-scores, kind="stable")[:CHOICES]
        gates = np.exp(scores[experts] - scores.max())
        for expert, gate in zip(experts, gates / gates.sum(), strict=True):
            taken[expert] += 1
            if taken[expert] <= SEATS:
                y[token] += gate * np.maximum(x[token] @ w1[expert], 0) @ w2[expert]
    return y


def main(tool: str = "shard-run") -> None:
    rng = np.random.default_rng(0)
    shapes = [(512, 64), (64, 8), (8, 64, 96), (8, 96, 64), (512, 64)]
    # The last is the cotangent of the output.
    inputs = [rng.normal(0.05, 0.3, shape).astype(np.float32) for shape in shapes]
    with tempfile.TemporaryDirectory() as folder:
        command = [tool, str(Path(__file__).with_name("layer.mlir")), "--ranks", str(RANKS)]
        command += ["--vjp", "--check", "--no-implicit-gather", "--stats", f"{folder}/stats.json"]
        for number, array in enumerate(inputs):
            np.save(f"{folder}/in{number}.npy", array)
            command += ["--input", f"{folder}/in{number}.npy"]
            command += ["--output", f"{folder}/out{number}.npy"]
        subprocess.run(command, check=True)
        y, stats = np.load(f"{folder}/out0.npy"), json.loads(Path(folder, "stats.json").read_text())

    np.testing.assert_allclose(y, token_by_token(*inputs[:-1]), atol=1e-4)
    # A token goes to each of its experts and back, and so does its cotangent.
    needed = 4 * CHOICES * inputs[0].nbytes
    sent = sum(figures["bytes_sent"] for figures in stats["ranks"])
    np.testing.assert_array_less(sent, needed)
    print(f"numpy agrees, and the ranks sent {sent:,} bytes for {needed:,} bytes of tokens")


if __name__ == "__main__":
    main(*sys.argv[1:])
