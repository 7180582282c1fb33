// The C++ API, on each backend.

#include "JIT/Programs.h"
#include "Runtime/Conformance/Backend.h"
#include "shardroute/Runtime/Plan/Program.h"

#include <array>

namespace shardroute::runtime {
namespace {

constexpr StatusCode invalid = StatusCode::InvalidArgument;

/// A table of 10 numbers, 100 + row, of which each rank reads two.
class Reader {
public:
  Reader(World &world, const std::string &indexMarks = "")
      : executable(valueOf(compileGather(world, indexMarks, 10, int64_t{2} * world.size()))),
        table(world.impl()->device(), partOf(numbers(), executable.arguments()[0])),
        index(world.impl()->device(), {9, world.rank()}), rows(world.impl()->device(), 2),
        inputs{table.view(executable.arguments()[0]), index.view(executable.arguments()[1])},
        outputs{rows.view(executable.results()[0])} {}

  void expectAGoodCall(World &world, Plan &plan, size_t inputCount = 2) {
    EXPECT_THAT(plan.run(std::span(inputs).first(inputCount), outputs), isOk());
    EXPECT_THAT(world.wait(), isOk());
    EXPECT_EQ(rows.read(), (std::vector<float>{109, float(100 + world.rank())}));
  }

  Executable executable;
  DeviceArray<float> table;
  DeviceArray<int64_t> index;
  DeviceArray<float> rows;
  std::array<DLTensor, 2> inputs;
  std::array<DLTensor, 1> outputs;

private:
  static std::vector<float> numbers() { return {100, 101, 102, 103, 104, 105, 106, 107, 108, 109}; }
};

TEST(Compile, TellsEachRankItsPart) {
  onWorlds(3, [](World &world) {
    TensorInfo table = valueOf(compileGather(world, "", 7, 3)).arguments()[0];
    EXPECT_EQ(table.wholeShape, Shape{7});
    EXPECT_EQ(table.spans[0], (Spans{{int64_t{3} * world.rank(), table.shape[0]}}));
    EXPECT_EQ(table.shape, Shape{world.rank() == 2 ? 1 : 3});
  });
}

TEST(Compile, BindsLocalShapesTogether) {
  onWorlds(3, [](World &world) {
    std::array shapes = {ArgumentShape::local({4}), ArgumentShape::local({world.rank()})};
    Executable executable = valueOf(compile(world, gatherProgram(), shapes));
    EXPECT_EQ(executable.arguments()[0].wholeShape, Shape{12});
    EXPECT_EQ(executable.results()[0].spans[0],
              world.rank() == 0 ? Spans() : (Spans{{world.rank() / 2, world.rank()}}));
  });
}

TEST(Compile, IsCachedByProgramShapesAndOptions) {
  onWorlds(2, [](World &world) {
    auto codeOf = [&](int64_t rows, const CompileOptions &options = {}) {
      return valueOf(compileGather(world, "", rows, 4, options)).impl().code;
    };
    std::shared_ptr<const Code> first = codeOf(10);
    EXPECT_EQ(codeOf(10), first);
    EXPECT_NE(codeOf(12), first);
    EXPECT_NE(codeOf(10, {.accumulator = Accumulator::F32}), first);
  });
}

TEST(Compile, AnExecutableOutlivesItsPlaceInTheCache) {
  onWorlds(1, [](World &world) {
    Reader reader(world);
    for (int64_t rows = 100; rows < 165; ++rows)
      ASSERT_THAT(compileGather(world, "", rows, 1).status(), isOk());
    EXPECT_NE(Reader(world).executable.impl().code, reader.executable.impl().code);
    Plan plan = valueOf(reader.executable.prepare());
    reader.expectAGoodCall(world, plan);
  });
}

TEST(Compile, RanksThatDisagreeAllGetTheDifference) {
  onWorlds(3, [](World &world) {
    bool odd = world.rank() == 2;
    EXPECT_THAT(compileGather(world, "", odd ? 11 : 10, 3).status(),
                failsWith(invalid, "rank 0 gives the whole shape [10], but rank 2 gives the whole "
                                   "shape [11]"));
    EXPECT_THAT(compileGather(world, "", 10, 3, {odd ? "padded" : "auto"}).status(),
                failsWith(invalid, "with strategy padded"));
    EXPECT_THAT(compileGather(world, odd ? ", shard.invariant" : "", 10, 3).status(),
                failsWith(invalid, "but rank 2 compiles @main of"));
    std::vector shapes(odd ? 1 : 2, ArgumentShape::local({1}));
    EXPECT_THAT(compile(world, gatherProgram(), shapes).status(),
                failsWith(invalid, "rank 2 gives 1 shape, but @main has 2 arguments"));
    EXPECT_THAT(compileGather(world, "", -4, 3).status(), failsWith(invalid, "negative extent -4"));
  });
}

TEST(Prepare, RefusesRanksWithDifferentExecutables) {
  onWorlds(2, [](World &world) {
    // These have the same collectives, but not the same owners of rows.
    std::array both = {valueOf(compileGather(world, "", 10, 4)),
                       valueOf(compileGather(world, "", 20, 4))};
    EXPECT_THAT(both[world.rank()].prepare().status(), failsWith(invalid, "ranks 0 and 1"));
  });
}

TEST(Prepare, CopiesAndRoutesInvariants) {
  onWorlds(3, [](World &world) {
    Reader reader(world, ", shard.invariant");
    Plan plan = valueOf(reader.executable.prepare(std::span(reader.inputs).last(1)));
    reader.index.write({-99, -99});
    reader.expectAGoodCall(world, plan, 1);
    EXPECT_EQ(plan.traffic().collectives, 1);

    EXPECT_THAT(reader.executable.prepare(std::span(reader.inputs).last(1)).status(),
                failsWith(StatusCode::OutOfRange, "gather.mlir:7:17: position -99"));
    EXPECT_THAT(reader.executable.prepare().status(), failsWith(invalid, "prepare got 0 tensors"));
    reader.expectAGoodCall(world, plan, 1);
  });
}

TEST(Prepare, AWorkspaceBeyondMemoryFailsOnEveryRank) {
  onWorlds(2, [](World &world) {
    Executable executable = valueOf(compileGather(world, "", 10, int64_t{1} << 46));
    EXPECT_THAT(executable.prepare().status(), failsWith(StatusCode::OutOfMemory, "workspace"));
    EXPECT_THAT(world.wait(), isOk());
  });
}

TEST(Run, ABadPositionFailsEveryRankGathersZerosAndIsThenForgotten) {
  onWorlds(3, [](World &world) {
    Reader reader(world);
    Plan plan = valueOf(reader.executable.prepare());
    reader.index.write({world.rank() == 1 ? 10 : 9});
    EXPECT_THAT(plan.run(reader.inputs, reader.outputs), isOk());
    EXPECT_THAT(world.wait(),
                failsWith(StatusCode::OutOfRange, "rank 1: gather.mlir:7:17: position "
                                                  "10 is out of range for extent 10"));
    EXPECT_EQ(reader.rows.read()[0], world.rank() == 1 ? 0 : 109);
    reader.index.write({9});
    reader.expectAGoodCall(world, plan);
  });
}

TEST(Run, AWrongTensorOnOneRankFailsAllAndLeavesTheWorldUsable) {
  static int64_t three = 3;
  using Tensors = std::array<DLTensor, 2>;
  const std::vector<std::pair<void (*)(Tensors &, DLTensor &), const char *>> mistakes = {
      {[](Tensors &in, DLTensor &) { in[1].shape = &three; }, "shape [3], but the program was"},
      {[](Tensors &in, DLTensor &) { in[1].dtype.bits = 32; },
       "type i32, but the program wants i64"},
      {[](Tensors &in, DLTensor &) { in[0].strides = &three; }, "strides [3]"},
      {[](Tensors &in, DLTensor &) { in[0].byte_offset = 2; }, "aligned to 4 bytes"},
      {[](Tensors &, DLTensor &out) { out.data = nullptr; }, "result 0 has a null data pointer"},
      {[](Tensors &, DLTensor &out) { out.device.device_type = kDLVulkan; }, "is on DLPack device"},
      {[](Tensors &in, DLTensor &out) { out.data = in[0].data; }, "result 0 overlaps argument 0"},
  };
  onWorlds(2, [&](World &world) {
    Reader reader(world);
    Plan plan = valueOf(reader.executable.prepare());
    for (auto [spoil, message] : mistakes) {
      Tensors inputs = reader.inputs;
      std::array outputs = reader.outputs;
      if (world.rank() == 1)
        spoil(inputs, outputs[0]);
      EXPECT_EQ(plan.run(inputs, outputs).ok(), world.rank() == 0);
      EXPECT_THAT(world.wait(), failsWith(invalid, message));
      reader.expectAGoodCall(world, plan);
    }
  });
}

void expectOnlyGoodUpdates(World &world, const std::string &strategy, bool donated) {
  SCOPED_TRACE(strategy);
  Device &device = world.impl()->device();
  std::vector shapes(3, ArgumentShape::local({2}));
  Executable executable =
      valueOf(compile(world, addProgram(donated ? ", shard.donate" : ""), shapes, {strategy}));
  const std::vector<TensorInfo> &arguments = executable.arguments();
  ASSERT_EQ(executable.results()[0].donor, donated ? 0 : -1);
  DeviceArray<float> table(device, {1, 1}), addends(device, {5, 7}), other(device, 2);
  DeviceArray<int64_t> index(device, {2 - 2 * world.rank(), -1});
  const DeviceArray<float> &sums = donated ? table : other;
  std::array inputs = {table.view(arguments[0]), index.view(arguments[1]),
                       addends.view(arguments[2])};
  Plan plan = valueOf(executable.prepare());
  EXPECT_THAT(plan.run(inputs, std::array{sums.view(arguments[0])}), isOk());
  EXPECT_THAT(world.wait(), failsWith(StatusCode::OutOfRange, "does not count from the end"));
  EXPECT_EQ(sums.read(), (std::vector<float>{6, 1}));
  EXPECT_EQ(table.read()[0], donated ? 6 : 1);
}

TEST(Run, WritesOnlyADonatedInputAndSkipsAPositionThatMustNotWrap) {
  onWorlds(2, [](World &world) {
    for (const std::string &strategy : strategiesFor(world))
      for (bool donated : {false, true})
        expectOnlyGoodUpdates(world, strategy, donated);
  });
}

} // namespace
} // namespace shardroute::runtime
