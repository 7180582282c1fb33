// What must be bound first, and what cannot be lowered yet.
// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-partition

// expected-error @+1 {{the program has no mesh}}
func.func @f() { return }

// -----

// expected-error @+1 {{@m has an axis of size ?, but needs a number; run shard-bind first}}
shard.mesh @m [x = ?]
func.func @f() { return }

// -----

// expected-error @+1 {{@m has 2 axes, but only meshes of 1 axis can be lowered so far}}
shard.mesh @m [x = 2, y = 3]
func.func @f() { return }

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{the type 'tensor<?xf32>' is not static; run shard-bind first}}
func.func @f(%a: tensor<?xf32>) { return }

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{the signature holds 'f32', but only ranked tensors}}
func.func @f(%a: f32) { return }

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>}) {
  // expected-warning @+1 {{math.exp has no sharding rule, so every rank computes all of it, on all 16 bytes}}
  %r = math.exp %a : tensor<4xf32>
  return
}
