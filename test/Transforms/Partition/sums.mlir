// RUN: shard-opt %s --shard-widen-sums | FileCheck %s

#along = affine_map<(k) -> (k)>
#none = affine_map<(k) -> ()>
#dot = {indexing_maps = [#along, #along, #none], iterator_types = ["reduction"]}

// CHECK-LABEL: func @halves_are_multiplied_in_f32(
// CHECK-NOT: arith.mulf {{.*}} : f16
// CHECK: %[[PRODUCT:.*]] = arith.mulf {{.*}} : f32
// CHECK: %[[TERM:.*]] = arith.negf %[[PRODUCT]]
// CHECK: arith.addf %out, %[[TERM]] : f32
// CHECK: arith.truncf {{.*}} tensor<f32> to tensor<f16>
func.func @halves_are_multiplied_in_f32(%a: tensor<9xf16>, %start: tensor<f16>) -> tensor<f16> {
  %r = linalg.generic #dot ins(%a, %a : tensor<9xf16>, tensor<9xf16>) outs(%start : tensor<f16>) {
  ^bb0(%x: f16, %y: f16, %sum: f16):
    %product = arith.mulf %x, %y : f16
    %next = arith.subf %sum, %product : f16
    linalg.yield %next : f16
  } -> tensor<f16>
  return %r : tensor<f16>
}

// CHECK-LABEL: func @a_chain_becomes_one_term(
// CHECK: %[[PRODUCT:.*]] = arith.mulf
// CHECK: %[[TERM:.*]] = arith.addf %[[PRODUCT]], %in
// CHECK: arith.addf %out, %[[TERM]]
func.func @a_chain_becomes_one_term(%a: tensor<9xf32>, %start: tensor<f32>) -> tensor<f32> {
  %r = linalg.generic #dot ins(%a, %a : tensor<9xf32>, tensor<9xf32>) outs(%start : tensor<f32>) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %more = math.fma %x, %y, %sum : f32
    %next = arith.addf %x, %more : f32
    linalg.yield %next : f32
  } -> tensor<f32>
  return %r : tensor<f32>
}

// CHECK-LABEL: func @subtracting_the_accumulator_is_no_sum(
// CHECK: arith.subf %in, %out : f16
func.func @subtracting_the_accumulator_is_no_sum(%a: tensor<9xf16>, %start: tensor<f16>) -> tensor<f16> {
  %r = linalg.generic #dot ins(%a, %a : tensor<9xf16>, tensor<9xf16>) outs(%start : tensor<f16>) {
  ^bb0(%x: f16, %y: f16, %sum: f16):
    %next = arith.subf %x, %sum : f16
    linalg.yield %next : f16
  } -> tensor<f16>
  return %r : tensor<f16>
}
