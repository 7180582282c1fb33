// RUN: shard-opt %s --shard-fuse | FileCheck %s

!t = tensor<5x7xf32>
#same = affine_map<(i, j) -> (i, j)>
#each = {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}

// 3 * i - j + 6 goes from 0 to 18.
// CHECK-LABEL: func @bounds(
// CHECK: linalg.generic
// CHECK-NOT: %c19
// CHECK: %[[PAST:.*]] = arith.cmpi ult, %{{.*}}, %c18
// CHECK-NEXT: arith.select %[[PAST]], %in,
// CHECK: %[[BEFORE:.*]] = arith.cmpi ult, %{{.*}}, %c19
// CHECK-NEXT: arith.select %[[BEFORE]]
func.func @bounds(%x: !t, %other: f32) -> !t {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c6 = arith.constant 6 : index
  %c18 = arith.constant 18 : index
  %c19 = arith.constant 19 : index
  %r = linalg.generic #each ins(%x : !t) outs(%x : !t) {
  ^bb0(%in: f32, %out: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %scaled = arith.muli %i, %c3 : index
    %back = arith.subi %scaled, %j : index
    %step = arith.addi %back, %c6 : index
    %always = arith.cmpi ult, %step, %c19 : index
    %a = arith.select %always, %in, %other : f32
    %notLast = arith.cmpi ult, %step, %c18 : index
    %b = arith.select %notLast, %a, %other : f32
    %earlier = arith.subi %step, %c1 : index
    %notFirst = arith.cmpi ult, %earlier, %c19 : index
    %c = arith.select %notFirst, %b, %other : f32
    linalg.yield %c : f32
  } -> !t
  return %r : !t
}

// A product of counters, a range past 64 bits, an unknown term and another predicate.
// CHECK-LABEL: func @undecided(
// CHECK-COUNT-4: arith.select
func.func @undecided(%x: !t, %other: f32, %given: index) -> !t {
  %limit = arith.constant 19 : index
  %huge = arith.constant 0x4000000000000000 : index
  %r = linalg.generic #each ins(%x : !t) outs(%x : !t) {
  ^bb0(%in: f32, %out: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %product = arith.muli %i, %j : index
    %p = arith.cmpi ult, %product, %limit : index
    %a = arith.select %p, %in, %other : f32
    %wrapping = arith.muli %i, %huge : index
    %q = arith.cmpi ult, %wrapping, %limit : index
    %b = arith.select %q, %a, %other : f32
    %shifted = arith.addi %i, %given : index
    %s = arith.cmpi ult, %shifted, %limit : index
    %c = arith.select %s, %b, %other : f32
    %t = arith.cmpi ugt, %i, %limit : index
    %d = arith.select %t, %c, %other : f32
    linalg.yield %d : f32
  } -> !t
  return %r : !t
}
