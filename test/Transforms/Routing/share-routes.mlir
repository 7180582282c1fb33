// RUN: shard-opt %s --shard-lower-index-ops=strategy=padded --shard-share-routes | FileCheck %s --implicit-check-not=shard.all_to_all --implicit-check-not='shard.route '

shard.mesh @m [x = 2]
!t = tensor<4xf32>
!i = tensor<4xi64>

// The adjoint adds one collective, even if only the gather wraps. Each op keeps its check.
// CHECK-LABEL: func @gather_and_adjoint(
// CHECK: shard.route %arg1
// CHECK: shard.check %faults extent 8 wrap
// CHECK-COUNT-2: shard.all_to_all
// CHECK: shard.check %faults extent 8 :
// CHECK: shard.all_to_all
func.func @gather_and_adjoint(%t: !t, %i: !i) -> !t attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [4, 4] requests [4, 4] wrap : !t, !i -> !t
  %r = shard.routed_add %t[%i], %a on @m[x] dim 0 rows [4, 4] requests [4, 4] : !t, !i, !t -> !t
  return %r : !t
}

// The route leaves the loop, and its check does not: the loop may never run.
// CHECK-LABEL: func @loop(
// CHECK: shard.route %arg1
// CHECK-NEXT: shard.all_to_all %requests
// CHECK-NEXT: scf.for
// CHECK-NEXT: shard.check
// CHECK: shard.all_to_all
func.func @loop(%t: !t, %i: !i, %n: index) -> !t attributes {shard.per_rank = @m} {
  %r = scf.for %k = %n to %n step %n iter_args(%state = %t) -> !t {
    %next = shard.routed_gather %state[%i] on @m[x] dim 0 rows [4, 4] requests [4, 4] : !t, !i -> !t
    scf.yield %next : !t
  }
  return %r : !t
}

// CHECK-LABEL: func @other_ignore(
// CHECK: shard.route %arg1 rows [4, 4] :
// CHECK-COUNT-2: shard.all_to_all
// CHECK: shard.route %arg1 rows [4, 4] ignore 0
// CHECK-COUNT-2: shard.all_to_all
func.func @other_ignore(%t: !t, %i: !i) -> !t attributes {shard.per_rank = @m} {
  %a = shard.routed_gather %t[%i] on @m[x] dim 0 rows [4, 4] requests [4, 4] : !t, !i -> !t
  %r = shard.routed_gather %a[%i] on @m[x] dim 0 rows [4, 4] requests [4, 4] ignore 0 : !t, !i -> !t
  return %r : !t
}

// Only the route of an invariant index leaves a branch, since it is then made once.
// CHECK-LABEL: func @branch(
// CHECK: shard.route %arg1
// CHECK-NEXT: shard.all_to_all
// CHECK-NEXT: scf.if
// CHECK-NEXT: shard.check
// CHECK: shard.all_to_all
// CHECK: else
// CHECK-NEXT: shard.route %arg2
// CHECK-COUNT-2: shard.all_to_all
func.func @branch(%t: !t, %fixed: !i {shard.invariant}, %i: !i, %taken: i1) -> !t
    attributes {shard.per_rank = @m} {
  %r = scf.if %taken -> !t {
    %a = shard.routed_gather %t[%fixed] on @m[x] dim 0 rows [4, 4] requests [4, 4] : !t, !i -> !t
    scf.yield %a : !t
  } else {
    %b = shard.routed_gather %t[%i] on @m[x] dim 0 rows [4, 4] requests [4, 4] : !t, !i -> !t
    scf.yield %b : !t
  }
  return %r : !t
}

// A division may leave a loop, since none traps. Nothing leaves what may differ between ranks.
// CHECK-LABEL: func @guards(
// CHECK: arith.divui
// CHECK-NEXT: scf.for
// CHECK: scf.for
// CHECK-NEXT: tensor.extract_slice
// CHECK: scf.if
// CHECK-NEXT: tensor.extract_slice
func.func @guards(%some: tensor<?xi64> {shard.invariant}, %i: !i, %n: index) -> !i
    attributes {shard.per_rank = @m} {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %a = scf.for %k = %c0 to %n step %c4 iter_args(%sum = %i) -> !i {
    %quotient = arith.divui %i, %i : !i
    %next = arith.addi %sum, %quotient : !i
    scf.yield %next : !i
  }
  %own = shard.by_rank @m[x] [4, 0]
  %b = scf.for %k = %c0 to %own step %c4 iter_args(%sum = %a) -> !i {
    %first = tensor.extract_slice %some[0] [4] [1] : tensor<?xi64> to !i
    %next = arith.addi %sum, %first : !i
    scf.yield %next : !i
  }
  %fits = arith.cmpi eq, %own, %c4 : index
  %c = scf.if %fits -> !i {
    %first = tensor.extract_slice %some[0] [4] [1] : tensor<?xi64> to !i
    scf.yield %first : !i
  } else {
    scf.yield %b : !i
  }
  return %c : !i
}
