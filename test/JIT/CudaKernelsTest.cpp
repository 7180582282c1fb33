// What only the CUDA model can tell about generated kernels: how they use memory, and how they
// load.

#include "CudaModel/Model/Model.h"
#include "JIT/Programs.h"
#include "Runtime/Conformance/Backend.h"
#include "shardroute/Core/Errors.h"

namespace shardroute::runtime {
namespace {

std::string tensorOf(const Shape &shape) {
  std::string type = "tensor<";
  for (int64_t extent : shape)
    type += concat(extent, "x");
  return type + "f32>";
}

/// `op` makes a result of the types !to from %x of the type !from, and may start from %ones.
Executable compileOp(World &world, const Shape &from, const Shape &to, const std::string &op) {
  const std::string text = concat("!from = ", tensorOf(from), "\n!to = ", tensorOf(to), R"(
      func.func @main(%x: !from) -> !to {
        %ones = arith.constant dense<1.0> : !to
        %result = )",
                                  op, "\nreturn %result : !to }");
  std::array shapes = {ArgumentShape::whole(from)};
  return valueOf(compile(world, valueOf(Program::parse(text)), shapes));
}

/// The bytes that a call moves, as multiples of those of its argument and its result.
struct Cost {
  double byWarps = 0, byBlocks = 0;
};

Cost costOf(const Shape &from, const Shape &to, const std::string &op) {
  onWorlds(1, [&](World &world) {
    Executable executable = compileOp(world, from, to, op);
    Plan plan = valueOf(executable.prepare());
    Device &device = world.impl()->device();
    DeviceArray<float> input(device, product(from)), output(device, product(to));
    cudamodel::takeKernelTraffic();
    EXPECT_THAT(plan.run(std::array{input.view(executable.arguments()[0])},
                         std::array{output.view(executable.results()[0])}),
                isOk());
    EXPECT_THAT(world.wait(), isOk());
  });
  const cudamodel::KernelTraffic traffic = cudamodel::takeKernelTraffic();
  EXPECT_GT(traffic.byThreads, 0);
  const auto least = static_cast<double>(sizeof(float) * (product(from) + product(to)));
  return {static_cast<double>(traffic.byWarps) / least,
          static_cast<double>(traffic.byBlocks) / least};
}

Cost costOfSum(const Shape &from, const Shape &to, const std::string &dims) {
  return costOf(from, to,
                "linalg.reduce { arith.addf } ins(%x : !from) outs(%ones : !to) dimensions = " +
                    dims);
}

// A warp whose threads all touch different sectors would cost 8.

TEST(Coalescing, ElementwiseOpsWasteNothingWhateverTheirRows) {
  for (const Shape &shape : {Shape{1000, 3}, {3, 1000}, {8, 7, 33}})
    EXPECT_EQ(costOf(shape, shape, "arith.addf %x, %ones : !to").byWarps, 1);
}

TEST(Coalescing, SlicesAndPaddingWasteOnlyAtTheEndsOfRows) {
  EXPECT_LT(
      costOf({50, 130}, {50, 128}, "tensor.extract_slice %x[0, 1] [50, 128] [1, 1] : !from to !to")
          .byWarps,
      1.2);
  EXPECT_LT(
      costOf({50, 128}, {50, 256}, "tensor.concat dim(1) %x, %x : (!from, !from) -> !to").byWarps,
      1.4);
}

TEST(Coalescing, SumsReadAlongMemoryWhicheverDimensionTheyReduce) {
  EXPECT_LT(costOfSum({200, 256}, {200}, "[1]").byWarps, 1.1);
  EXPECT_LT(costOfSum({600, 16}, {600}, "[1]").byWarps, 1.3);
  EXPECT_LT(costOfSum({600, 64}, {64}, "[0]").byWarps, 1.2);
  EXPECT_LT(costOfSum({10000, 3}, {3}, "[0]").byWarps, 1.2);
  EXPECT_LT(costOfSum({200, 256}, {}, "[0, 1]").byWarps, 1.1);
}

TEST(Coalescing, ABlockOfATransposeUsesAllThatItFetches) {
  for (const Shape &shape : {Shape{320, 288}, {4096, 3}, {3, 4096}})
    EXPECT_LT(costOf(shape, {shape[1], shape[0]},
                     "linalg.transpose ins(%x : !from) outs(%ones : !to) permutation = [1, 0]")
                  .byBlocks,
              1.1);
}

TEST(Loading, AGpuThatRefusesThePtxFailsPrepareOnEveryRank) {
  cudamodel::WithSettings machine({.acceptsPtx = false});
  onWorlds(2, [](World &world) {
    EXPECT_THAT(compileOp(world, {4}, {4}, "arith.negf %x : !to").prepare().status(),
                failsWith(StatusCode::Aborted, "needs sm_80 or later"));
  });
}

TEST(Loading, KernelsGoWithTheirPlanOnceTheyHaveRun) {
  onWorlds(1, [](World &world) {
    Executable executable = compileOp(world, {2}, {2}, "arith.negf %x : !to");
    DeviceArray<float> input(world.impl()->device(), {3, 4}), output(world.impl()->device(), 2);
    const int64_t before = cudamodel::liveResources();
    EXPECT_THAT(valueOf(executable.prepare())
                    .run(std::array{input.view(executable.arguments()[0])},
                         std::array{output.view(executable.results()[0])}),
                isOk());
    EXPECT_EQ(cudamodel::liveResources(), before);
    EXPECT_EQ(output.read(), (std::vector<float>{-3, -4}));
  });
}

} // namespace
} // namespace shardroute::runtime
