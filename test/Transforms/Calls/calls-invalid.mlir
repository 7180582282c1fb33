// Inlining must not change what a function means.
// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-keep-callee-placements

shard.mesh @m [x = 2]
func.func private @local() attributes {shard.per_rank = @m} { return }
func.func @main() {
  // expected-error @+1 {{@local is per-rank, but its caller works on whole tensors}}
  call @local() : () -> ()
  return
}

// -----

// A function that states nothing takes its caller's kind.
shard.mesh @m [x = 2]
!t = tensor<2xf32>
func.func private @whole(%t: !t {shard.sharding = #shard.sharding<@m, [shard(0)]>}) { return }
func.func private @local() attributes {shard.per_rank = @m} { return }
func.func private @plain(%t: !t) {
  call @local() : () -> ()
  // expected-error @+1 {{@whole places whole tensors, but its caller is per-rank}}
  call @whole(%t) : (!t) -> ()
  return
}
func.func @main(%t: !t) attributes {shard.per_rank = @m} {
  call @plain(%t) : (!t) -> ()
  return
}
