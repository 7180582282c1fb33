// What a lookup enqueues under default options, as the CUDA model counts it.

#include "CudaModel/Model/Model.h"
#include "JIT/Programs.h"
#include "Runtime/Conformance/Backend.h"

namespace shardroute::runtime {
namespace {

void expectLaunches(int ranks, bool withBackward, int64_t wanted, int perNode = 8) {
  onWorlds(ranks, [=](World &world) {
    constexpr int64_t rows = 1 << 16, positions = 256;
    const std::array shapes = {ArgumentShape::whole({ranks * rows}),
                               ArgumentShape::local({positions})};
    CompileOptions options{.strategy = perNode < ranks ? "direct" : "auto"};
    options.ranksPerNode = perNode;
    options.gradients = withBackward ? Gradients::Split : Gradients::None;
    Executable executable = valueOf(compile(world, gatherProgram(), shapes, options));
    Plan plan = valueOf(executable.prepare());
    Device &device = world.impl()->device();
    DeviceArray<float> table(device, rows), found(device, positions), gradient(device, rows);
    DeviceArray<int64_t> index(device, std::vector<int64_t>(positions));
    const std::array inputs = {table.view(executable.arguments()[0]),
                               index.view(executable.arguments()[1])};
    const std::array outputs = {found.view(executable.results()[0])};

    std::optional<Residual> residual;
    if (withBackward)
      residual = valueOf(plan.makeResidual());
    const int64_t before = cudamodel::launches().all();
    if (residual) {
      EXPECT_THAT(plan.forward(inputs, outputs, *residual), isOk());
      EXPECT_THAT(
          plan.backward(*residual, outputs, std::array{gradient.view(executable.arguments()[0])}),
          isOk());
    } else {
      EXPECT_THAT(plan.run(inputs, outputs), isOk());
    }
    EXPECT_EQ(cudamodel::launches().all() - before, wanted);
    EXPECT_THAT(world.wait(), isOk());
  });
}

TEST(Launches, OneOnOneGpu) { expectLaunches(1, /*withBackward=*/false, 1); }

TEST(Launches, FiveWithinANode) { expectLaunches(8, /*withBackward=*/false, 5); }

TEST(Launches, AcrossNodes) { expectLaunches(8, /*withBackward=*/false, 25, /*perNode=*/2); }

TEST(Launches, WithTheBackward) { expectLaunches(8, /*withBackward=*/true, 17); }

} // namespace
} // namespace shardroute::runtime
