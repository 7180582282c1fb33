// Running sums.

include "Description.td"

// Sums a tensor [outer, extent, inner] along its middle dimension, in order. f32 is summed in f64.
def CumsumParams : Params<(ins Word:$outer, Word:$extent, Word:$inner, Elements:$type, Word:$reverse)>;
def : KernelCall<"cumsum", CumsumParams, (ins In:$input, Out:$sums)>;
