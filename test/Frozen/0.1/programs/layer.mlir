// A lookup and a causal convolution, which needs a halo. It is run with its gradient.
shard.mesh @m [x = ?]
#rows = #shard.sharding<@m, [shard(0)]>

func.func @layer(%table: tensor<9xf32> {shard.sharding = #rows},
                 %ids: tensor<12xi64> {shard.sharding = #rows},
                 %taps: tensor<3xf32> {shard.no_gradient}) -> tensor<12xf32> {
  %zero = arith.constant 0.0 : f32
  %signal = shard.getitem %table[%ids] : tensor<9xf32>, tensor<12xi64> -> tensor<12xf32>
  %padded = tensor.pad %signal low[2] high[0] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<12xf32> to tensor<14xf32>
  %zeros = tensor.splat %zero : tensor<12xf32>
  %result = linalg.conv_1d ins(%padded, %taps : tensor<14xf32>, tensor<3xf32>)
                           outs(%zeros : tensor<12xf32>) -> tensor<12xf32>
  return %result : tensor<12xf32>
}
