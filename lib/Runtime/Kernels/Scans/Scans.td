// Running sums.

include "Description.td"

// Sums a tensor [outer, extent, inner] along its middle dimension. f32 is summed in f64. The order
// follows from the shape and the kind of device alone.
def CumsumParams : Params<(ins Word:$outer, Word:$extent, Word:$inner, Elements:$type, Word:$reverse)>;
def : KernelCall<"cumsum", CumsumParams, (ins In:$input, Out:$sums, Out:$scratch)>;
