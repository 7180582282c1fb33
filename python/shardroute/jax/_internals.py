"""What we use of JAX that is not public. `test_private_parts.py` tells if it has changed."""

import re
from collections.abc import Sequence
from typing import Any

from jaxlib.mlir._mlir_libs import _jax_mlir_ext

register_dialects = _jax_mlir_ext.register_dialects
inline_call = _jax_mlir_ext.inlined_func_call


def is_threefry(function: Any) -> bool:
    """Whether it stands for that primitive. A user's function of that name comes from `jit`."""
    return bool(
        re.fullmatch(r"threefry2x32(_\d+)?", function.attributes["sym_name"].value)
        and not str(function.location).startswith('loc("jit:"')
        and any(
            str(op.location).startswith('loc("threefry2x32:"')
            for op in function.regions[0].blocks[0].operations
        )
    )


def captured_arrays(lowered: Any) -> Sequence[Any]:
    """Those that JAX has made the first arguments."""
    return getattr(lowered._lowering, "const_args", ())


def kept_arguments(lowered: Any) -> set[int]:
    """Among those arrays and the function's own arguments. JAX drops the ones that are not used."""
    return set(lowered._lowering.compile_args["kept_var_idx"])
