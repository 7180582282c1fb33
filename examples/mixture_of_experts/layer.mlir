// A mixture-of-experts layer, with the tokens and the experts both split between the ranks. Each
// token goes to its 2 best of 8 experts. An expert has 160 seats, which go to the earliest tokens;
// a later one gets nothing from it.
shard.mesh @m [x = ?]
#split = #shard.sharding<@m, [shard(0)]>

!tokens = tensor<512x64xf32>
!scores = tensor<512x8xf32>
!counts = tensor<512x8xi64>
!gates = tensor<512x2xf32>
!choices = tensor<512x2xi64>
!copies = tensor<512x2x64xf32>
!seats = tensor<8x160x64xf32>
!hidden = tensor<8x160x96xf32>

func.func @main(%x: !tokens {shard.sharding = #split},
                %router: tensor<64x8xf32>,
                %w1: tensor<8x64x96xf32> {shard.sharding = #split},
                %w2: tensor<8x96x64xf32> {shard.sharding = #split})
    -> (!tokens {shard.sharding = #split}) {
  // Route.
  %no_scores = arith.constant dense<0.0> : !scores
  %scores = linalg.matmul ins(%x, %router : !tokens, tensor<64x8xf32>) outs(%no_scores : !scores) -> !scores
  %best, %expert = shard.top_k 2 %scores dim 1 : !scores -> !gates, !choices
  %room = tensor.empty() : !gates
  %gates = linalg.softmax dimension(1) ins(%best : !gates) outs(%room : !gates) -> !gates

  // A token's seat is the number of earlier ones that chose the same expert.
  %unchosen = arith.constant dense<0> : !counts
  %ones = arith.constant dense<1> : !choices
  %chosen = shard.put_along sum %unchosen[%expert], %ones dim 1 : !counts, !choices, !choices
  %so_far = shard.cumsum %chosen dim 0 : !counts -> !counts
  %turn = shard.take_along %so_far[%expert] dim 1 : !counts, !choices -> !choices
  %wanted = arith.subi %turn, %ones : !choices
  %capacity = arith.constant dense<160> : !choices
  %none = arith.constant dense<-1> : !choices
  %fits = arith.cmpi slt, %wanted, %capacity : !choices
  %seat = arith.select %fits, %wanted, %none : tensor<512x2xi1>, !choices

  // Dispatch. No two tokens share a seat, so a sum does what `set` would, in fewer exchanges.
  %twice = tensor.empty() : !copies
  %copies = linalg.broadcast ins(%x : !tokens) outs(%twice : !copies) dimensions = [1]
  %vacant = arith.constant dense<0.0> : !seats
  %seated = shard.index_put sum %vacant[%expert, %seat], %copies ignore -1 : !seats, !choices, !choices, !copies

  // The experts.
  %zeros = arith.constant dense<0.0> : !hidden
  %first = linalg.batch_matmul ins(%seated, %w1 : !seats, tensor<8x64x96xf32>) outs(%zeros : !hidden) -> !hidden
  %h = arith.maximumf %first, %zeros : !hidden
  %answers = linalg.batch_matmul ins(%h, %w2 : !hidden, tensor<8x96x64xf32>) outs(%vacant : !seats) -> !seats

  // Combine.
  %returned = shard.getitem %answers[%expert, %seat] ignore -1 : !seats, !choices, !choices -> !copies
  %nothing = arith.constant dense<0.0> : !tokens
  %y = linalg.generic {indexing_maps = [affine_map<(t, k, d) -> (t, k, d)>, affine_map<(t, k, d) -> (t, k)>,
                                        affine_map<(t, k, d) -> (t, d)>],
                       iterator_types = ["parallel", "reduction", "parallel"]}
      ins(%returned, %gates : !copies, !gates) outs(%nothing : !tokens) {
  ^bb0(%answer: f32, %gate: f32, %sum: f32):
    %term = arith.mulf %answer, %gate : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> !tokens
  return %y : !tokens
}
