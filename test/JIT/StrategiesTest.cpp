// What the strategies add to the C++ API, on each backend.

#include "JIT/Programs.h"
#include "Runtime/Conformance/Backend.h"

#include <array>

namespace shardroute::runtime {
namespace {

constexpr StatusCode invalid = StatusCode::InvalidArgument;
constexpr int64_t tableRows = 400, askedPerRank = 100;

std::vector<int64_t> positionsFrom(int64_t first, int64_t step) {
  std::vector<int64_t> positions(askedPerRank);
  for (int64_t entry = 0; entry < askedPerRank; ++entry)
    positions[entry] = (first + entry * step) % tableRows;
  return positions;
}

/// A gather from a table whose rows hold their own numbers.
class Lookup {
public:
  Lookup(World &world, const CompileOptions &options, const std::string &indexMarks = "")
      : executable(valueOf(
            compileGather(world, indexMarks, tableRows, askedPerRank * world.size(), options))),
        table(world.impl()->device(), partOf(numbers(), executable.arguments()[0])),
        index(world.impl()->device(), askedPerRank), rows(world.impl()->device(), askedPerRank),
        inputs{table.view(executable.arguments()[0]), index.view(executable.arguments()[1])},
        outputs{rows.view(executable.results()[0])}, world(world) {}

  /// Checks the rows if the call succeeds.
  Status call(Plan &plan, const std::vector<int64_t> &positions, size_t inputCount = 2) {
    index.write(positions);
    EXPECT_THAT(plan.run(std::span(inputs).first(inputCount), outputs), isOk());
    Status outcome = world.wait();
    if (outcome.ok())
      EXPECT_EQ(rows.read(), std::vector<float>(positions.begin(), positions.end()));
    return outcome;
  }

  Executable executable;
  DeviceArray<float> table;
  DeviceArray<int64_t> index;
  DeviceArray<float> rows;
  std::array<DLTensor, 2> inputs;
  std::array<DLTensor, 1> outputs;

private:
  static std::vector<float> numbers() {
    std::vector<float> all(tableRows);
    std::iota(all.begin(), all.end(), 0.0F);
    return all;
  }

  World &world;
};

TEST(Buckets, AnOverflowFailsEveryRankAndNamesAFactorThatServesAll) {
  onWorlds(4, [](World &world) {
    // Rank 1 asks rank 0 for 50 distinct rows, and rank 2 asks it for 100.
    const std::vector<int64_t> even = positionsFrom(world.rank(), 4);
    const std::vector<int64_t> crowded = world.rank() == 1   ? positionsFrom(0, 2)
                                         : world.rank() == 2 ? positionsFrom(0, 1)
                                                             : even;
    Lookup tight(world, {.strategy = "bucketed", .capacityFactor = 1.2});
    Plan plan = valueOf(tight.executable.prepare());
    EXPECT_THAT(tight.call(plan, even), isOk());
    BucketUse use = valueOf(plan.bucketUse());
    EXPECT_EQ(std::tuple(use.needed, use.capacity, use.factor), std::tuple(25, 30, 1.0));

    EXPECT_THAT(tight.call(plan, crowded),
                failsWith(StatusCode::CapacityExceeded,
                          "rank 2: gather.mlir:7:17: a bucket needed a capacity of 100 rows, but "
                          "had 30; this op needs a capacity factor of 4"));
    EXPECT_THAT(tight.call(plan, even), isOk());
    EXPECT_EQ(valueOf(plan.bucketUse()).factor, (std::array{1.0, 2.0, 4.0, 1.0}[world.rank()]));

    Lookup roomy(world, {.strategy = "bucketed", .capacityFactor = 4});
    Plan second = valueOf(roomy.executable.prepare());
    EXPECT_THAT(roomy.call(second, crowded), isOk());
    EXPECT_LT(plan.workspaceBytes(), second.workspaceBytes());
  });
}

TEST(Buckets, AProgramWithoutAnyReportsNoUse) {
  onWorlds(2, [](World &world) {
    Lookup lookup(world, {.strategy = "padded", .capacityFactor = 0.01});
    Plan plan = valueOf(lookup.executable.prepare());
    EXPECT_THAT(lookup.call(plan, positionsFrom(0, 1)), isOk());
    EXPECT_EQ(valueOf(plan.bucketUse()).capacity, 0);
  });
}

TEST(Planned, OneExecutableServesIndicesWithDifferentSplits) {
  onWorlds(2, [](World &world) {
    Lookup lookup(world, {.strategy = "planned"}, ", shard.invariant");
    const int64_t own = lookup.executable.arguments()[0].spans[0][0].start;
    const std::array indices = {positionsFrom(own, 1), positionsFrom(own + tableRows / 2, 1)};
    std::vector<Plan> plans;
    for (const std::vector<int64_t> &positions : indices) {
      lookup.index.write(positions);
      plans.push_back(valueOf(lookup.executable.prepare(std::span(lookup.inputs).last(1))));
    }
    for (int64_t remote : {0, 1}) {
      EXPECT_THAT(lookup.call(plans[remote], indices[remote], 1), isOk());
      EXPECT_EQ(plans[remote].traffic().bytesSent, remote * askedPerRank * 4);
    }
    EXPECT_EQ(plans[0].workspaceBytes(), lookup.executable.workspaceBytes());
    EXPECT_GT(plans[1].workspaceBytes(), lookup.executable.workspaceBytes());
  });
}

TEST(Planned, RoutesOverTheLimitOnOneRankFailAllAndLeaveTheWorldUsable) {
  onWorlds(3, [](World &world) {
    const int64_t bare =
        Lookup(world, {.strategy = "planned"}, ", shard.invariant").executable.workspaceBytes();
    Lookup lookup(world, {.strategy = "planned", .workspaceLimit = bare + 1200},
                  ", shard.invariant");
    const std::span index = std::span(lookup.inputs).last(1);
    lookup.index.write(positionsFrom(0, 1));
    EXPECT_THAT(lookup.executable.prepare(index).status(),
                failsWith(StatusCode::OutOfMemory, "rank 0: the planned routes need"));
    lookup.index.write(positionsFrom(7, 0));
    Plan plan = valueOf(lookup.executable.prepare(index));
    EXPECT_THAT(lookup.call(plan, positionsFrom(7, 0), 1), isOk());
  });
}

TEST(Direct, CopiesAPrivateTableUnlessPromisedThatThereIsNone) {
  onWorlds(3, [](World &world) {
    const Sharing sharing = world.impl()->communicator().sharing();
    if (!sharesMemory(world)) {
      EXPECT_THAT(compileGather(world, "", 9, 9, {.strategy = "direct"}).status(),
                  failsWith(invalid, "cannot map each other's memory"));
      return;
    }
    const std::vector<int64_t> positions = positionsFrom(world.rank(), 7);
    Lookup staged(world, {.strategy = "direct"});
    Plan copying = valueOf(staged.executable.prepare());
    EXPECT_THAT(staged.call(copying, positions), isOk());
    if (sharing == Sharing::None)
      return;

    Lookup promised(world, {.strategy = "direct", .sharedTensors = true});
    Plan plan = valueOf(promised.executable.prepare());
    const std::vector<float> part = promised.table.read();
    const std::shared_ptr<void> shared = valueOf(world.allocate(std::ssize(part) * 4));
    std::ranges::copy(part, static_cast<float *>(shared.get()));
    if (world.rank() != 1)
      promised.inputs[0].data = shared.get();
    if (sharing == Sharing::Allocated) {
      EXPECT_THAT(promised.call(plan, positions), failsWith(invalid, "from World::allocate"));
      EXPECT_LT(plan.workspaceBytes(), copying.workspaceBytes());
    }
    promised.inputs[0].data = shared.get();
    EXPECT_THAT(promised.call(plan, positions), isOk());
  });
}

TEST(Strategies, InvariantsMayLieInAnyMemory) {
  onWorlds(2, [](World &world) {
    const Program program = gatherProgram(", shard.invariant", ", shard.invariant");
    const std::vector<int64_t> positions = positionsFrom(world.rank(), 7);
    for (const std::string &strategy : strategiesFor(world)) {
      Lookup lookup(world, {});
      lookup.index.write(positions);
      std::array shapes = {ArgumentShape::whole({tableRows}), ArgumentShape::local({askedPerRank})};
      Executable executable =
          valueOf(compile(world, program, shapes, {.strategy = strategy, .sharedTensors = true}));
      Plan plan = valueOf(executable.prepare(lookup.inputs));
      EXPECT_THAT(lookup.call(plan, positions, 0), isOk()) << strategy;
    }
  });
}

TEST(Direct, IsNotPickedWhereRanksDoNotShareMemory) {
  auto body = [](World &world) {
    const bool shares = sharesMemory(world);
    Lookup lookup(world, {});
    EXPECT_EQ(lookup.executable.explain().find("strategy direct") != std::string::npos, shares);
    Plan plan = valueOf(lookup.executable.prepare());
    EXPECT_THAT(lookup.call(plan, positionsFrom(world.rank(), 7)), isOk());
  };
  onWorlds(2, body);
  onWorlds(2, body, {.shareMemory = false});
}

TEST(Strategies, AllSurviveABadPositionAndAWrongTensor) {
  onWorlds(3, [](World &world) {
    for (const std::string &strategy : strategiesFor(world)) {
      SCOPED_TRACE(strategy);
      Lookup lookup(world, {.strategy = strategy});
      Plan plan = valueOf(lookup.executable.prepare());
      const std::vector<int64_t> good = positionsFrom(world.rank(), 3);
      EXPECT_THAT(lookup.call(plan, world.rank() == 2 ? std::vector{tableRows} : good),
                  failsWith(StatusCode::OutOfRange, "position 400"));
      const std::span inputs = std::span(lookup.inputs).first(world.rank() == 1 ? 1 : 2);
      EXPECT_EQ(plan.run(inputs, lookup.outputs).ok(), world.rank() != 1);
      EXPECT_THAT(world.wait(), failsWith(invalid, "rank 1: run got 1 input"));
      EXPECT_THAT(lookup.call(plan, good), isOk());
    }
  });
}

TEST(Strategies, BadOptionsFailEveryRank) {
  onWorlds(2, [](World &world) {
    auto outcome = [&](const CompileOptions &options) {
      return compileGather(world, "", 10, 4, options).status();
    };
    EXPECT_THAT(outcome({.capacityFactor = 0}), failsWith(invalid, "capacity factor is 0"));
    EXPECT_THAT(outcome({.capacityFactor = std::numeric_limits<double>::quiet_NaN()}),
                failsWith(invalid, "capacity factor is nan"));
    EXPECT_THAT(outcome({.workspaceLimit = -1}), failsWith(invalid, "workspace limit is -1"));
    EXPECT_THAT(outcome({.capacityFactor = 1 + world.rank()}),
                failsWith(invalid, "but rank 1 with capacity factor 2"));
    EXPECT_THAT(outcome({.workspaceLimit = 1}),
                failsWith(StatusCode::OutOfMemory, "but the limit is 1"));
  });
}

} // namespace
} // namespace shardroute::runtime
