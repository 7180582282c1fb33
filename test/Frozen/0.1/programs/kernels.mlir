// Lowered ops with the options that no stored output of the pipeline has.
shard.mesh @m [x = 2]
!part = tensor<2x2xf32>

func.func @main(%table: !part, %ids: tensor<2xi64>, %bags: tensor<2x2xi64>, %lengths: tensor<2xi64>,
                %offsets: tensor<3xi64>, %weights: tensor<2xf32>)
    -> (!part, !part, !part, !part, !part) attributes {shard.per_rank = @m} {
  %slots, %faults = shard.locate %ids on @m[x] rows [2, 2]
      : tensor<2xi64> -> tensor<2xi32>, tensor<4xi64>
  %own = shard.take %table[%slots] dim 0 zero_filler : !part, tensor<2xi32> -> !part
  %rows = shard.routed_gather %table[%ids] on @m[x] dim 0 rows [2, 2] requests [2, 2]
      {shard.row_elements = 2} : !part, tensor<2xi64> -> !part
  %pooled = shard.peer_pool sum %table[%ids] offsets %offsets weights %weights on @m[x] rows [2, 2]
      staged : !part, tensor<2xi64>, tensor<3xi64>, tensor<2xf32> -> !part
  %added = shard.unpool sum %table[%bags], %rows lengths %lengths on @m[x] rows [2, 2]
      : !part, tensor<2x2xi64>, !part, tensor<2xi64> -> !part
  %terms = shard.pool sum %table[%bags] lengths %lengths on @m[x] rows [2, 2]
      : !part, tensor<2x2xi64>, tensor<2xi64> -> !part
  return %own, %rows, %pooled, %added, %terms : !part, !part, !part, !part, !part
}
