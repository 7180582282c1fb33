// `forward`, `backward` and residuals, on each backend.

#include "JIT/Programs.h"
#include "Runtime/Conformance/Backend.h"

#include <atomic>

namespace shardroute::runtime {
namespace {

constexpr StatusCode invalid = StatusCode::InvalidArgument;
// On three ranks, the last has no rows.
constexpr int64_t tableRows = 4, asked = 7;

/// Squares of a table's rows, times weights. The backward needs a route, values and a constant.
Program squaresProgram(const std::string &indexMarks) {
  return valueOf(Program::parse(R"(
      shard.mesh @m [x = ?]
      #rows = #shard.sharding<@m, [shard(0)]>
      func.func @main(%table: tensor<4xf32> {shard.sharding = #rows, shard.donate},
                      %index: tensor<7xi64> {shard.sharding = #rows)" +
                                indexMarks + R"(}) -> (tensor<7xf32> {shard.sharding = #rows}) {
        %weights = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
        %squares = arith.mulf %table, %table : tensor<4xf32>
        %scaled = arith.mulf %squares, %weights : tensor<4xf32>
        %rows = shard.getitem %scaled[%index] : tensor<4xf32>, tensor<7xi64> -> tensor<7xf32>
        return %rows : tensor<7xf32>
      })"));
}

/// One call's whole tensors, and what they should give.
struct Batch {
  explicit Batch(int64_t number) {
    for (int64_t row = 0; row < tableRows; ++row)
      table.push_back(static_cast<float>(row + 5 * number));
    for (int64_t entry = 0; entry < asked; ++entry) {
      const int64_t row = (entry * entry + number) % tableRows;
      const auto weight = static_cast<float>(row + 1);
      index.push_back(entry % 2 ? row : row - tableRows);
      rows.push_back(table[row] * table[row] * weight);
      cotangent.push_back(static_cast<float>(entry - number));
      gradient[row] += 2 * table[row] * weight * cotangent.back();
    }
  }

  std::vector<int64_t> index;
  std::vector<float> table, rows, cotangent, gradient = std::vector<float>(tableRows);
};

class Trainer {
public:
  /// A planned index is that of batch 1.
  Trainer(World &world, const std::string &strategy, Gradients gradients = Gradients::Split)
      : planned(strategy == "planned"),
        executable(valueOf(
            compile(world, squaresProgram(planned ? ", shard.invariant" : ""),
                    std::array{ArgumentShape::whole({tableRows}), ArgumentShape::whole({asked})},
                    {.strategy = strategy, .gradients = gradients}))),
        byRow(executable.arguments()[0]), byEntry(executable.results()[0]),
        table(world.impl()->device(), byRow.shape[0]),
        gradient(world.impl()->device(), byRow.shape[0]),
        rows(world.impl()->device(), byEntry.shape[0]),
        cotangent(world.impl()->device(), byEntry.shape[0]),
        index(world.impl()->device(), partOf(Batch(1).index, byEntry)),
        inputs{table.view(byRow), index.view(executable.arguments()[1])},
        plan(valueOf(executable.prepare(std::span(inputs).last(planned ? 1 : 0)))) {}

  Residual makeResidual() const { return valueOf(plan.makeResidual()); }

  Status forward(const Batch &batch, Residual &residual, size_t outputs = 1) {
    table.write(partOf(batch.table, byRow));
    index.write(partOf(batch.index, byEntry));
    const DLTensor output = rows.view(byEntry);
    return plan.forward(std::span(inputs).first(planned ? 1 : 2), {&output, outputs}, residual);
  }

  Status backward(const Batch &batch, const Residual &residual, size_t cotangents = 1) {
    cotangent.write(partOf(batch.cotangent, byEntry));
    const DLTensor input = cotangent.view(byEntry);
    return plan.backward(residual, {&input, cotangents}, std::array{gradient.view(byRow)});
  }

  void expectForward(World &world, const Batch &batch, Residual &residual) {
    EXPECT_THAT(forward(batch, residual), isOk());
    EXPECT_THAT(world.wait(), isOk());
    EXPECT_EQ(rows.read(), partOf(batch.rows, byEntry));
  }

  void expectBackward(World &world, const Batch &batch, const Residual &residual) {
    EXPECT_THAT(backward(batch, residual), isOk());
    EXPECT_THAT(world.wait(), isOk());
    EXPECT_EQ(gradient.read(), partOf(batch.gradient, byRow));
    EXPECT_EQ(plan.traffic().collectives, 1);
  }

  bool planned;
  Executable executable;
  const TensorInfo &byRow, &byEntry;
  DeviceArray<float> table, gradient, rows, cotangent;
  DeviceArray<int64_t> index;
  std::array<DLTensor, 2> inputs;
  Plan plan;
};

/// With and without graphs, where the device has them.
void onTrainingWorlds(const std::function<void(World &)> &body) {
  std::atomic<bool> hasGraphs = false;
  onWorlds(3, [&](World &world) {
    hasGraphs = world.device().device_type == kDLCUDA;
    body(world);
  });
  if (hasGraphs)
    onWorlds(3, body, {.captureGraphs = true});
}

TEST(Training, EachResidualKeepsItsOwnRouteAndABackwardIsOneCollective) {
  onTrainingWorlds([](World &world) {
    std::vector<std::string> strategies = strategiesFor(world);
    strategies.emplace_back("planned");
    for (const std::string &strategy : strategies) {
      SCOPED_TRACE(strategy);
      Trainer trainer(world, strategy);
      // Batches 1 and 5 have the same index.
      const Batch one(1), other(trainer.planned ? 5 : 2);
      Residual first = trainer.makeResidual(), second = trainer.makeResidual();
      trainer.expectForward(world, one, first);
      trainer.expectForward(world, other, second);
      trainer.expectBackward(world, one, first);
      trainer.expectBackward(world, other, second);
      trainer.expectBackward(world, one, first);
      trainer.expectForward(world, other, first);
      trainer.expectBackward(world, other, first);
    }
  });
}

TEST(Training, TheExecutableSaysWhoseEachCotangentAndGradientIs) {
  onWorlds(3, [](World &world) {
    const Executable executable = Trainer(world, "padded").executable;
    auto adjointOf = [](int number) { return testing::Field(&TensorInfo::adjointOf, number); };
    EXPECT_THAT(executable.arguments(),
                testing::ElementsAre(adjointOf(-1), adjointOf(-1), adjointOf(0)));
    EXPECT_THAT(executable.results(), testing::ElementsAre(adjointOf(-1), adjointOf(0)));
    EXPECT_GT(executable.residualBytes(), 0);
  });
}

/// Only rank 1 makes the mistake, and gets the error at once.
void expectRefusal(World &world, const Status &issued, const std::string &text) {
  EXPECT_EQ(issued.ok(), world.rank() != 1) << text;
  EXPECT_THAT(world.wait(), failsWith(invalid, "rank 1: " + text));
}

TEST(Training, AWrongTensorOnOneRankFailsAllAndKeepsTheRoutes) {
  onTrainingWorlds([](World &world) {
    Trainer trainer(world, "bucketed");
    const Batch batch(1);
    const size_t count = world.rank() == 1 ? 0 : 1;
    Residual residual = trainer.makeResidual();
    expectRefusal(world, trainer.forward(batch, residual, count),
                  "forward got 2 inputs and 0 outputs");
    expectRefusal(world, trainer.backward(batch, residual),
                  "backward got the residual of a forward that was refused");
    trainer.expectForward(world, batch, residual);
    expectRefusal(world, trainer.backward(batch, residual, count),
                  "backward got 0 cotangents and 1 gradient, but the program has 1 float result");
    trainer.expectBackward(world, batch, residual);
  });
}

void expectWrongResidualsRefused(World &world, const std::string &strategy) {
  SCOPED_TRACE(strategy);
  Trainer trainer(world, strategy);
  const Batch batch(1);
  Residual first = trainer.makeResidual(), second = trainer.makeResidual(), empty;
  Residual foreign = Trainer(world, strategy).makeResidual();
  auto onRankOne = [&](Residual &wrong) -> Residual & { return world.rank() == 1 ? wrong : first; };
  expectRefusal(world, trainer.forward(batch, onRankOne(empty)), "forward got an empty residual");
  trainer.expectForward(world, batch, first);
  expectRefusal(world, trainer.backward(batch, onRankOne(foreign)),
                "backward got the residual of another plan");
  expectRefusal(world, trainer.backward(batch, onRankOne(second)), "backward got a new residual");

  trainer.expectForward(world, Batch(trainer.planned ? 5 : 2), second);
  EXPECT_THAT(trainer.backward(batch, onRankOne(second)), isOk());
  // Preparing another plan leaves the failure to `wait`.
  const Trainer another(world, strategy);
  EXPECT_THAT(world.wait(),
              failsWith(invalid, "ranks 0 and 1 gave backward the residuals of different forward"));
  trainer.expectBackward(world, batch, first);
}

TEST(Training, AWrongResidualOnOneRankFailsAllAndLeavesTheWorldUsable) {
  onTrainingWorlds([](World &world) {
    for (const std::string &strategy : strategiesFor(world))
      expectWrongResidualsRefused(world, strategy);
    expectWrongResidualsRefused(world, "planned");
  });
}

TEST(Training, TheBackwardOfAnAddFetchesByTheRouteAndSurvivesAWrongOne) {
  onWorlds(3, [](World &world) {
    Device &device = world.impl()->device();
    const std::vector shapes(3, ArgumentShape::local({2}));
    const Executable executable = valueOf(compile(
        world, addProgram(""), shapes, {.strategy = "bucketed", .gradients = Gradients::Split}));
    const std::vector<TensorInfo> &infos = executable.arguments();
    Plan plan = valueOf(executable.prepare());
    // Each row holds its number, and each rank names a row of both others.
    const int64_t own = int64_t{2} * world.rank();
    const std::vector<int64_t> positions = {(own + 2) % 6, (own + 5) % 6};
    DeviceArray<int64_t> index(device, positions);
    DeviceArray<float> numbers(device, partOf<float>({0, 1, 2, 3, 4, 5}, infos[0]));
    DeviceArray<float> sums(device, 2), ofAddends(device, 2);
    const std::array inputs = {numbers.view(infos[0]), index.view(infos[1]),
                               numbers.view(infos[0])};
    const std::array outputs = {sums.view(infos[0]), ofAddends.view(infos[0])};
    Residual filled = valueOf(plan.makeResidual()), empty;
    EXPECT_THAT(plan.forward(inputs, std::span(outputs).first(1), filled), isOk());

    const auto cotangent = std::span(inputs).first(1);
    expectRefusal(world, plan.backward(world.rank() == 1 ? empty : filled, cotangent, outputs),
                  "backward got an empty residual");
    EXPECT_THAT(plan.backward(filled, cotangent, outputs), isOk());
    EXPECT_THAT(world.wait(), isOk());
    EXPECT_EQ(ofAddends.read(), std::vector<float>(positions.begin(), positions.end()));
  });
}

TEST(Training, APlanRefusesTheCallsOfTheOtherKind) {
  onWorlds(3, [](World &world) {
    Trainer split(world, "padded"), plain(world, "padded", Gradients::None);
    Residual residual = split.makeResidual();
    auto expectFailure = [&](const Status &issued, const std::string &text) {
      EXPECT_THAT(issued, failsWith(invalid, text));
      EXPECT_THAT(world.wait(), failsWith(invalid, text));
    };
    expectFailure(split.plan.run(split.inputs, {}), "has forward and backward instead");
    expectFailure(plain.forward(Batch(1), residual), "forward needs split gradients");
    expectFailure(plain.backward(Batch(1), residual), "backward needs split gradients");
    EXPECT_THAT(plain.plan.makeResidual().status(),
                failsWith(invalid, "a residual needs split gradients"));
  });
}

} // namespace
} // namespace shardroute::runtime
