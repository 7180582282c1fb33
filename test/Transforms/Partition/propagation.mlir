// Each function lists all of its collectives.
// RUN: shard-opt %s --shard-keep-callee-placements --inline --shard-bind --shard-partition \
// RUN:   | FileCheck %s --implicit-check-not='on @m' --implicit-check-not=shard.reshard

shard.mesh @m [x = 3]
#rows = #shard.sharding<@m, [shard(0)]>
#columns = #shard.sharding<@m, [shard(1)]>
#whole = #shard.sharding<@m, [replicate]>
#pending = #shard.sharding<@m, [partial(sum)]>

// CHECK-LABEL: func @elementwise(
// CHECK-SAME: -> (tensor<?x4xf32> {shard.sharding = #shard.sharding<@m, [shard(0)]>
// CHECK: shard.slice %arg1 on @m[x] dim 0 sizes [4, 4, 2]
// CHECK-NEXT: arith.mulf {{.*}} : tensor<?x4xf32>
// CHECK-NEXT: math.exp {{.*}} : tensor<?x4xf32>
func.func @elementwise(%a: tensor<10x4xf32> {shard.sharding = #rows}, %b: tensor<10x4xf32>) -> tensor<10x4xf32> {
  %p = arith.mulf %a, %b : tensor<10x4xf32>
  %r = math.exp %p : tensor<10x4xf32>
  return %r : tensor<10x4xf32>
}

// A wanted placement flows backward, so that no rank computes what it drops.
// CHECK-LABEL: func @backward(
// CHECK-NEXT: shard.slice %arg0 on @m[x] dim 1 sizes [2, 2, 2]
// CHECK-NEXT: math.exp {{.*}} : tensor<4x2xf32>
// CHECK-NEXT: math.sin {{.*}} : tensor<4x2xf32>
func.func @backward(%a: tensor<4x6xf32>) -> (tensor<4x6xf32> {shard.sharding = #columns}) {
  %e = math.exp %a : tensor<4x6xf32>
  %r = math.sin %e : tensor<4x6xf32>
  return %r : tensor<4x6xf32>
}

// CHECK-LABEL: func @the_smaller_operand_moves(
// CHECK: shard.all_gather %arg1 on @m[x] dim 1
// CHECK: linalg.matmul {{.*}} -> tensor<100x6xf32>
func.func @the_smaller_operand_moves(%a: tensor<300x6xf32> {shard.sharding = #rows}, %b: tensor<6x6xf32> {shard.sharding = #columns}) -> tensor<300x6xf32> {
  %zero = arith.constant dense<0.0> : tensor<300x6xf32>
  %r = linalg.matmul ins(%a, %b : tensor<300x6xf32>, tensor<6x6xf32>) outs(%zero : tensor<300x6xf32>) -> tensor<300x6xf32>
  return %r : tensor<300x6xf32>
}

// CHECK-LABEL: func @a_sum_waits_until_it_is_smallest(
// CHECK: arith.mulf
// CHECK: arith.addf
// CHECK: linalg.reduce
// CHECK: shard.all_reduce sum %{{.*}} on @m[x] : tensor<f32>
func.func @a_sum_waits_until_it_is_smallest(%a: tensor<90xf32> {shard.sharding = #pending}, %b: tensor<90xf32> {shard.sharding = #pending}, %scale: tensor<90xf32>) -> tensor<f32> {
  %scaled = arith.mulf %a, %scale fastmath<reassoc> : tensor<90xf32>
  %both = arith.addf %scaled, %b : tensor<90xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %r = linalg.reduce { arith.addf } ins(%both : tensor<90xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %r : tensor<f32>
}

// CHECK-LABEL: func @a_sum_ends_before_it_is_scaled(
// CHECK: shard.reduce_scatter sum %arg0 on @m[x]
// CHECK: shard.slice %arg1 on @m[x]
// CHECK: arith.divf
// CHECK: shard.all_reduce sum %{{.*}} on @m[x] : tensor<f32>
func.func @a_sum_ends_before_it_is_scaled(%a: tensor<90xf32> {shard.sharding = #pending}, %scale: tensor<90xf32>) -> tensor<f32> {
  %scaled = arith.divf %a, %scale : tensor<90xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %r = linalg.reduce { arith.addf } ins(%scaled : tensor<90xf32>) outs(%zero : tensor<f32>) dimensions = [0]
  return %r : tensor<f32>
}

// Scattering the totals moves half as much as giving them to all ranks.
// CHECK-LABEL: func @a_sum_ends_before_a_nonlinear_op(
// CHECK-NEXT: shard.reduce_scatter sum %arg0 on @m[x] dim 0
// CHECK-NEXT: math.exp {{.*}} : tensor<30xf32>
func.func @a_sum_ends_before_a_nonlinear_op(%a: tensor<90xf32> {shard.sharding = #pending}) -> (tensor<90xf32> {shard.sharding = #rows}) {
  %r = math.exp %a : tensor<90xf32>
  return %r : tensor<90xf32>
}

// CHECK-LABEL: func @halves_are_summed_before_they_are_scaled(
// CHECK-NEXT: shard.all_reduce sum %arg0 on @m[x]
// CHECK-NEXT: arith.mulf
func.func @halves_are_summed_before_they_are_scaled(%a: tensor<9xf16> {shard.sharding = #pending}, %b: tensor<9xf16>) -> tensor<9xf16> {
  %r = arith.mulf %a, %b : tensor<9xf16>
  return %r : tensor<9xf16>
}

// Rearranging leaves uneven blocks, and moves nothing.
// CHECK-LABEL: func @shapes(
// CHECK-SAME: -> (tensor<?xf32> {shard.sharding = #shard.sharding<@m, [shard(0, sizes = [20, 16, 4])]>
func.func @shapes(%a: tensor<10x4xf32> {shard.sharding = #rows}) -> tensor<40xf32> {
  %zero = arith.constant 0.0 : f32
  %front = tensor.extract_slice %a[0, 0] [9, 4] [1, 1] : tensor<10x4xf32> to tensor<9x4xf32>
  %shifted = tensor.pad %front low[1, 0] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<9x4xf32> to tensor<10x4xf32>
  %r = tensor.collapse_shape %shifted [[0, 1]] : tensor<10x4xf32> into tensor<40xf32>
  return %r : tensor<40xf32>
}

// CHECK-LABEL: func @heads(
// CHECK-SAME: -> (tensor<10x2x4xf32> {shard.sharding = #shard.sharding<@m, [shard(1)]>
func.func @heads(%a: tensor<2x5x24xf32> {shard.sharding = #shard.sharding<@m, [shard(2)]>}) -> tensor<10x6x4xf32> {
  %shape = arith.constant dense<[10, 6, 4]> : tensor<3xi64>
  %r = tensor.reshape %a(%shape) : (tensor<2x5x24xf32>, tensor<3xi64>) -> tensor<10x6x4xf32>
  return %r : tensor<10x6x4xf32>
}

// CHECK-LABEL: func @softmax_across_ranks(
// CHECK: shard.all_reduce max %{{.*}} on @m[x] : tensor<4xf32>
// CHECK: shard.all_reduce sum %{{.*}} on @m[x] : tensor<4xf32>
func.func @softmax_across_ranks(%a: tensor<4x900xf32> {shard.sharding = #columns}) -> tensor<4x900xf32> {
  %empty = tensor.empty() : tensor<4x900xf32>
  %r = linalg.softmax dimension(1) ins(%a : tensor<4x900xf32>) outs(%empty : tensor<4x900xf32>) -> tensor<4x900xf32>
  return %r : tensor<4x900xf32>
}

// What the body yields decides how the zeros that enter are made.
// CHECK-LABEL: func @a_loop_carries_terms(
// CHECK: scf.for
// CHECK: scf.yield
// CHECK: shard.all_reduce sum %{{.*}} on @m[x] : tensor<4xf32>
func.func @a_loop_carries_terms(%a: tensor<900x4xf32> {shard.sharding = #rows}) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %zero = arith.constant dense<0.0> : tensor<4xf32>
  %r = scf.for %step = %c0 to %c9 step %c1 iter_args(%sum = %zero) -> tensor<4xf32> {
    %next = linalg.reduce { arith.addf } ins(%a : tensor<900x4xf32>) outs(%sum : tensor<4xf32>) dimensions = [0]
    scf.yield %next : tensor<4xf32>
  }
  return %r : tensor<4xf32>
}

func.func private @by_columns(%a: tensor<6x6xf32> {shard.sharding = #columns}) -> tensor<6x6xf32> {
  %r = math.exp %a : tensor<6x6xf32>
  return %r : tensor<6x6xf32>
}

// CHECK-LABEL: func @a_callee_keeps_its_promise(
// CHECK-NEXT: shard.all_to_all %arg0 on @m[x] from 0 sizes [2, 2, 2] to 1 sizes [2, 2, 2]
// CHECK-NEXT: math.exp {{.*}} : tensor<6x2xf32>
func.func @a_callee_keeps_its_promise(%a: tensor<6x6xf32> {shard.sharding = #rows}) -> tensor<6x6xf32> {
  %r = func.call @by_columns(%a) : (tensor<6x6xf32>) -> tensor<6x6xf32>
  return %r : tensor<6x6xf32>
}

// CHECK-LABEL: func @only_one_element_travels(
// CHECK: shard.all_gather %{{.*}} on @m[x] dim 0 sizes [0, 1, 0]
func.func @only_one_element_travels(%a: tensor<90xf32> {shard.sharding = #rows}) -> tensor<90xf32> {
  %from = arith.constant 40 : index
  %to = arith.constant 70 : index
  %element = tensor.extract %a[%from] : tensor<90xf32>
  %r = tensor.insert %element into %a[%to] : tensor<90xf32>
  return %r : tensor<90xf32>
}

// CHECK-LABEL: func @an_argmax_sends_only_its_candidates(
// CHECK: shard.all_reduce max %{{.*}} on @m[x] : tensor<i64>
// CHECK: shard.all_reduce min %{{.*}} on @m[x] : tensor<i32>
func.func @an_argmax_sends_only_its_candidates(%a: tensor<90xi64> {shard.sharding = #shard.sharding<@m, [shard(0)]>},
                                               %start: tensor<i64>) -> tensor<i64> {
  %r:2 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> ()>],
                         iterator_types = ["reduction"]}
      ins(%a : tensor<90xi64>) outs(%start, %start : tensor<i64>, tensor<i64>) {
  ^bb0(%element: i64, %best: i64, %at: i64):
    %i = linalg.index 0 : index
    %place = arith.index_cast %i : index to i64
    %wins = arith.cmpi sgt, %element, %best : i64
    %value = arith.maxsi %element, %best : i64
    %position = arith.select %wins, %place, %at : i64
    linalg.yield %value, %position : i64, i64
  } -> (tensor<i64>, tensor<i64>)
  return %r#1 : tensor<i64>
}
