#include "Runtime/Conformance/Backend.h"
#include "shardroute/Runtime/Plan/Archive.h"

#include <array>
#include <cmath>
#include <compute1.h>
#include <compute2.h>
#include <direct2.h>
#include <grid.h>
#include <step1.h>
#include <step2.h>
#include <step5.h>

namespace shardroute::runtime {
namespace {

constexpr int64_t rows = 23, width = 3, asked = 18;

/// Runs step.mlir three times, with new positions each time.
void expectSteps(World &world, const shardroute_compiled &compiled) {
  Executable executable = valueOf(load(world, compiled));
  Plan plan = valueOf(executable.prepare());
  const std::vector<TensorInfo> &arguments = executable.arguments();
  ASSERT_EQ(executable.results()[0].donor, 0);

  Device &device = world.impl()->device();
  std::vector<float> whole = randomValues<float>(rows * width, -9, 9);
  DeviceArray<float> table(device, partOf(whole, arguments[0])), ends(device, 2 * width);
  DeviceArray<int64_t> index(device, arguments[1].shape[0]);
  std::array inputs = {table.view(arguments[0]), index.view(arguments[1])};
  std::array outputs = {inputs[0], ends.view(executable.results()[1])};
  for (int64_t step = 0; step < 3; ++step) {
    std::vector<int64_t> positions = randomValues<int64_t>(asked, -rows, rows - 1 - step);
    index.write(partOf(positions, arguments[1]));
    EXPECT_THAT(plan.run(inputs, outputs), isOk());
    ASSERT_THAT(world.wait(), isOk());

    const std::vector<float> before = whole;
    std::vector<float> wantedEnds(before.end() - width, before.end());
    wantedEnds.insert(wantedEnds.end(), before.begin(), before.begin() + width);
    for (int64_t i = 0; i < asked * width; ++i) {
      int64_t element = rowOf(positions[i / width], rows, true) * width + i % width;
      whole[element] += before[element];
    }
    EXPECT_EQ(table.read(), partOf(whole, arguments[0]));
    EXPECT_EQ(ends.read(), wantedEnds);
  }
}

/// Runs compute.mlir twice, on whole numbers, whose sums are exact in any order.
void expectComputed(World &world, const shardroute_compiled &compiled) {
  constexpr int64_t tall = 600, wide = 70;
  Executable executable = valueOf(load(world, compiled));
  Plan plan = valueOf(executable.prepare());
  const std::vector<TensorInfo> &results = executable.results();
  Device &device = world.impl()->device();
  for (int64_t most : {5, 9}) {
    const std::vector<float> whole = randomValues<float>(tall * wide, -most, most);
    DeviceArray<float> input(device, partOf(whole, executable.arguments()[0]));
    DeviceArray<float> sines(device, results[0].shape[0]), shifted(device, tall * wide);
    EXPECT_THAT(plan.run(std::array{input.view(executable.arguments()[0])},
                         std::array{sines.view(results[0]), shifted.view(results[1])}),
                isOk());
    ASSERT_THAT(world.wait(), isOk());

    std::vector<float> wantedSines, wantedShifted(tall * wide);
    float lastSum = 0;
    for (auto row = whole.begin(); row != whole.end(); row += wide) {
      wantedSines.push_back(std::sin(std::accumulate(row, row + wide, 0.0F)));
      lastSum += row[wide - 1];
    }
    for (int64_t i = 0; i < tall * wide; ++i)
      wantedShifted[i % wide * tall + i / wide] = whole[i] + lastSum;
    EXPECT_THAT(sines.read(),
                testing::Pointwise(testing::FloatNear(1e-6F), partOf(wantedSines, results[0])));
    EXPECT_EQ(shifted.read(), wantedShifted);
  }
}

void expectStepsOnAllWorlds(const WorldOptions &options) {
  onWorlds(STEP1_RANKS, [](World &world) { expectSteps(world, step1_program); }, options);
  onWorlds(STEP2_RANKS, [](World &world) { expectSteps(world, step2_program); }, options);
  onWorlds(STEP5_RANKS, [](World &world) { expectSteps(world, step5_program); }, options);
}

TEST(AheadOfTime, RunsEagerly) { expectStepsOnAllWorlds({}); }

TEST(AheadOfTime, RunsByGraphReplay) { expectStepsOnAllWorlds({.captureGraphs = true}); }

TEST(AheadOfTime, RunsGeneratedKernelsEagerlyAndByGraphReplay) {
  for (const WorldOptions &options : {WorldOptions(), {.captureGraphs = true}}) {
    onWorlds(
        COMPUTE1_RANKS, [](World &world) { expectComputed(world, compute1_program); }, options);
    onWorlds(
        COMPUTE2_RANKS, [](World &world) { expectComputed(world, compute2_program); }, options);
  }
}

TEST(AheadOfTime, KeepsGroupsReshardsAndLayouts) {
  auto body = [](World &world) {
    Executable executable = valueOf(load(world, grid_program));
    Plan plan = valueOf(executable.prepare());
    LocalTensors inputs(world, executable.arguments()), outputs(world, executable.results());
    const std::vector<int32_t> positions = randomValues<int32_t>(asked, 0, rows - 1);
    const TensorInfo &table = executable.arguments()[0], &result = executable.results()[0];
    inputs.arrays[0].write(placesOf(table.wholeShape, {table.spans}));
    DeviceArray<int32_t> index(world.impl()->device(), positions);
    const TensorInfo wholeIndex{table.dtype, {asked}};
    ASSERT_THAT(executable.distribute(1, 2, index.view(wholeIndex), inputs.views[1]), isOk());
    EXPECT_THAT(plan.run(inputs.views, outputs.views), isOk());
    ASSERT_THAT(world.wait(), isOk());

    std::vector<int32_t> wanted = placesOf(result.wholeShape, {result.spans, result.present});
    for (int32_t &place : wanted)
      place = static_cast<int32_t>(positions[place / width] * width + place % width);
    EXPECT_EQ(outputs.arrays[0].read(), wanted);
  };
  onWorlds(GRID_RANKS, body);
  onWorlds(GRID_RANKS, body, {.captureGraphs = true});
}

TEST(AheadOfTime, ReadsPeersOnlyInAWorldThatSharesMemory) {
  auto body = [](World &world) {
    if (world.impl()->communicator().sharing() != Sharing::None)
      return expectSteps(world, direct2_program);
    Result<Executable> executable = load(world, direct2_program);
    EXPECT_THAT(executable.ok() ? executable->prepare().status() : executable.status(),
                failsWith(StatusCode::InvalidArgument, "compiled for"));
  };
  onWorlds(DIRECT2_RANKS, body);
  onWorlds(DIRECT2_RANKS, body, {.shareMemory = false});
}

TEST(AheadOfTime, RefusesAnotherWorldOrVersion) {
  onWorlds(1, [](World &world) {
    constexpr StatusCode invalid = StatusCode::InvalidArgument;
    EXPECT_THAT(load(world, step2_program).status(), failsWith(invalid, "compiled for 2 ranks"));
    EXPECT_THAT(load(world, {.version = 99}).status(), failsWith(invalid, "for version 99"));
    EXPECT_THAT(load(world, {.version = 3}).status(), failsWith(invalid, "renew it"));
  });
}

} // namespace
} // namespace shardroute::runtime
