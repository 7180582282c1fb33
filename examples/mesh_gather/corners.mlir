// The corners of each triangle of a mesh, and the adjoint: a value on each corner, summed onto
// the points. Points and cells are both split over the ranks.
shard.mesh @m [x = ?]

#rows = #shard.sharding<@m, [shard(0)]>

func.func @main(%points: tensor<?x3xf32> {shard.sharding = #rows},
                %cells: tensor<?x3xi64> {shard.sharding = #rows},
                %forces: tensor<?x3x3xf32> {shard.sharding = #rows})
    -> (tensor<?x3x3xf32>, tensor<?x3xf32> {shard.sharding = #rows}) {
  %corners = shard.getitem %points[%cells] : tensor<?x3xf32>, tensor<?x3xi64> -> tensor<?x3x3xf32>

  %c0 = arith.constant 0 : index
  %count = tensor.dim %points, %c0 : tensor<?x3xf32>
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty(%count) : tensor<?x3xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x3xf32>) -> tensor<?x3xf32>
  %sums = shard.index_add %zeros[%cells], %forces dim 0
      : tensor<?x3xf32>, tensor<?x3xi64>, tensor<?x3x3xf32>
  return %corners, %sums : tensor<?x3x3xf32>, tensor<?x3xf32>
}
