"""Compiles and runs programs on tensors that are sharded over many ranks.

`shardroute.torch` has ready-made ops for PyTorch, which need no MLIR. `shardroute.jax` converts
functions from JAX.
"""

from shardroute import _libraries

# First, so that a missing system library is explained.
__version__: str = _libraries.load("_core").version

from shardroute._errors import AbortedError, CapacityError, UnavailableError
from shardroute._executable import Executable, compile
from shardroute._options import Options
from shardroute._picture import Picture
from shardroute._plan import Plan, Residual, Traffic
from shardroute._program import Program
from shardroute._run import draw, run
from shardroute._tensors import TensorInfo, Whole
from shardroute._world import World, mpi_world, run_on_threads

__all__ = [
    "AbortedError",
    "CapacityError",
    "Executable",
    "Options",
    "Picture",
    "Plan",
    "Program",
    "Residual",
    "TensorInfo",
    "Traffic",
    "UnavailableError",
    "Whole",
    "World",
    "compile",
    "draw",
    "mpi_world",
    "run",
    "run_on_threads",
]

# A pickle names its class's module, so that must be the public one.
for _class in (AbortedError, CapacityError, Options, TensorInfo, Traffic, UnavailableError, Whole):
    _class.__module__ = __name__
