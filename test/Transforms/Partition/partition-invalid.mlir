// What must be bound first.
// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-partition

// expected-error @+1 {{the program has no mesh}}
func.func @f() { return }

// -----

// expected-error @+1 {{@m has an axis of size ?, but needs a number; run shard-bind first}}
shard.mesh @m [x = ?]
func.func @f() { return }

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{the type 'tensor<?xf32>' is not static; run shard-bind first}}
func.func @f(%a: tensor<?xf32>) { return }

// -----

shard.mesh @m [x = 3]
// expected-error @+1 {{the signature holds 'f32', but only ranked tensors}}
func.func @f(%a: f32) { return }
