// Matrix products, which a library computes.

#ifndef SHARDROUTE_KERNELS_PRODUCTS_PRODUCTS_TD
#define SHARDROUTE_KERNELS_PRODUCTS_PRODUCTS_TD

include "Description.td"

// Where the elements of a batch of matrices lie. Distances are in elements. `lineStride` is that
// between rows, or if `transposed` between columns. Each of those is contiguous.
def MatrixLayout : Params<(ins Word:$batchStride, Word:$lineStride, Word:$transposed)>;

// Adds `left` [batches, rows, depth] times `right` [batches, depth, columns] to `result` [batches,
// rows, columns], which is never transposed. The type is f32 or f64, and is not narrowed. Extents
// and line strides are positive, and fit an int. The two factors may overlap.
def ProductParams : Params<(ins Word:$batches, Word:$rows, Word:$columns, Word:$depth, Elements:$type,
  // The result is not read, and counts as holding zeros.
  Word:$fresh,
  MatrixLayout:$left, MatrixLayout:$right, MatrixLayout:$result)>;
def : Call<"multiply", ProductParams, (ins In:$left, In:$right, Out:$result)>;

#endif
