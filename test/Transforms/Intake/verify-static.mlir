// The host may act on shapes and constants, and on nothing else.
// RUN: shard-opt %s --split-input-file --verify-diagnostics --shard-verify-static

func.func @f(%i: tensor<5xi64>) {
  %c0 = arith.constant 0 : index
  // expected-note @+1 {{the contents are read here}}
  %e = tensor.extract %i[%c0] : tensor<5xi64>
  %n = arith.index_cast %e : i64 to index
  // expected-error @+1 {{has a size or stride that depends on tensor contents}}
  %r = tensor.empty(%n) : tensor<?xf32>
  return
}

// -----

// Positions and offsets become index ops, but a stride does not.
func.func @f(%i: tensor<5xi64>) {
  %c0 = arith.constant 0 : index
  // expected-note @+1 {{the contents are read here}}
  %e = tensor.extract %i[%c0] : tensor<5xi64>
  %n = arith.index_cast %e : i64 to index
  %r = tensor.extract %i[%n] : tensor<5xi64>
  %s = tensor.extract_slice %i[%n] [2] [1] : tensor<5xi64> to tensor<2xi64>
  // expected-error @+1 {{has a size or stride that depends}}
  %t = tensor.extract_slice %i[0] [2] [%n] : tensor<5xi64> to tensor<2xi64>
  return
}

// -----

func.func @f(%i: tensor<5xi64>) {
  %c0 = arith.constant 0 : index
  // expected-note @+1 {{the contents are read here}}
  %e = tensor.extract %i[%c0] : tensor<5xi64>
  %n = arith.index_cast %e : i64 to index
  // expected-error @+1 {{has a loop bound that depends}}
  scf.for %k = %c0 to %n step %n {}
  return
}

// -----

func.func @f(%i: tensor<5xi64>) {
  %c0 = arith.constant 0 : index
  // expected-note @+1 {{the contents are read here}}
  %e = tensor.extract %i[%c0] : tensor<5xi64>
  %n = arith.index_cast %e : i64 to index
  %b = arith.cmpi eq, %n, %c0 : index
  // expected-error @+1 {{has a branch that depends}}
  scf.if %b {}
  return
}

// -----

func.func @f(%i: tensor<5xi64>) {
  %c0 = arith.constant 0 : index
  // expected-note @+1 {{the contents are read here}}
  %e = tensor.extract %i[%c0] : tensor<5xi64>
  %n = arith.index_cast %e : i64 to index
  %b = arith.cmpi eq, %n, %c0 : index
  // expected-error @+1 {{has a choice between tensors that depends}}
  %r = arith.select %b, %i, %i : tensor<5xi64>
  return
}

// -----

// Through a value that a loop carries.
func.func @f(%i: tensor<5xi64>, %bound: index) {
  %c0 = arith.constant 0 : index
  // expected-note @+1 {{the contents are read here}}
  %e = tensor.extract %i[%c0] : tensor<5xi64>
  %n = arith.index_cast %e : i64 to index
  scf.for %k = %c0 to %bound step %bound iter_args(%size = %c0) -> index {
    // expected-error @+1 {{has a size or stride that depends}}
    %r = tensor.empty(%size) : tensor<?xf32>
    scf.yield %n : index
  }
  return
}

// -----

// Each step needs the one before it for its position.
func.func @f(%i: tensor<5xi64>) {
  %start = arith.constant dense<0> : tensor<i64>
  %r = linalg.reduce ins(%i : tensor<5xi64>) outs(%start : tensor<i64>) dimensions = [0]
    // expected-note @+1 {{the contents are read here}}
    (%e: i64, %out: i64) {
      %n = arith.index_cast %out : i64 to index
      // expected-error @+1 {{use shard.getitem}}
      %row = tensor.extract %i[%n] : tensor<5xi64>
      linalg.yield %row : i64
    }
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<?xf32>) attributes {shard.per_rank = @m} {
  %c0 = arith.constant 0 : index
  // expected-note @+1 {{this differs between ranks}}
  %n = shard.by_rank @m[x] [0, 1, 1]
  %b = arith.cmpi eq, %n, %c0 : index
  scf.if %b {
    // expected-error @+1 {{that may differ between ranks, but all must issue it alike}}
    %r = shard.all_reduce sum %a on @m[x] : tensor<?xf32> -> tensor<?xf32>
  }
  return
}

// -----

shard.mesh @m [x = 3]
func.func @f(%a: tensor<?xf32>) attributes {shard.per_rank = @m} {
  %c0 = arith.constant 0 : index
  // expected-note @+1 {{this differs between ranks}}
  %n = tensor.dim %a, %c0 : tensor<?xf32>
  scf.for %k = %c0 to %n step %n {
    // expected-error @+1 {{that may differ between ranks, but all must issue it alike}}
    %r = shard.all_reduce sum %a on @m[x] : tensor<?xf32> -> tensor<?xf32>
  }
  return
}

// -----

// Contents may go back into a tensor.
func.func @f(%i: tensor<5xi64>) {
  %c0 = arith.constant 0 : index
  %e = tensor.extract %i[%c0] : tensor<5xi64>
  %r = tensor.insert %e into %i[%c0] : tensor<5xi64>
  %s = linalg.fill ins(%e : i64) outs(%i : tensor<5xi64>) -> tensor<5xi64>
  return
}
