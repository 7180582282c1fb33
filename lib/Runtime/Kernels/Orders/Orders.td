// Sorting the lines of a tensor.

include "Description.td"

// For each line of a tensor [outer, extent, inner] along its middle dimension, gives the first `kept`
// positions in the stable order of its elements, as i64 [outer, kept, inner]. `infinity` is the
// `infinityBits` of their type.
def ArgsortParams : Params<(ins Word:$outer, Word:$extent, Word:$inner, Word:$kept,
  Word:$elementBytes, Word:$infinity, Word:$descending)>;
def : KernelCall<"argsort", ArgsortParams, (ins In:$input, Out:$positions, Out:$scratch)>;
