// Calls leave nothing behind, also if they fail. They go through the C API, and so through the C++
// API too. SHARDROUTE_TEST_CALLS sets their number.

#include "JIT/Programs.h"
#include "Runtime/Conformance/Backend.h"
#include "shardroute/Runtime/Plan/CApiSupport.h"

#include <malloc.h>

#include <filesystem>
#include <fstream>

namespace shardroute::runtime {
namespace {

int64_t numberOfCalls() {
  const char *given = std::getenv("SHARDROUTE_TEST_CALLS");
  return given ? std::strtol(given, nullptr, 10) : 1200;
}

/// What the process holds.
struct Holdings {
  static Holdings now() {
    const struct mallinfo2 heap = mallinfo2();
    std::ifstream maps("/proc/self/maps");
    return {static_cast<int64_t>(heap.uordblks + heap.hblkhd),
            std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd")),
            std::count(std::istreambuf_iterator(maps), {}, '\n')};
  }

  int64_t heapBytes, descriptors, mappings;
};

/// The small blocks that glibc keeps for a thread count as in use, so their number must not vary.
void fillCacheOfMalloc() {
  for (size_t bytes = 24; bytes <= 1032; bytes += 16) {
    std::array<void *volatile, 16> blocks{};
    for (void *volatile &block : blocks)
      block = std::malloc(bytes);
    for (void *block : blocks)
      std::free(block);
  }
}

/// A leak shows in each of three stretches of calls, unlike a pool of MPI's that grows.
void expectNoLeak(World &world, int64_t calls, const std::function<void(int64_t)> &call) {
  constexpr int64_t stretches = 3, smallestBlock = 32;
  auto measure = [&] {
    fillCacheOfMalloc();
    EXPECT_THAT(world.wait(), isOk());
    const Holdings held = world.rank() == 0 ? Holdings::now() : Holdings();
    EXPECT_THAT(world.wait(), isOk());
    return held;
  };
  call(0);
  measure();
  std::array<Holdings, stretches + 1> held = {measure()};
  int64_t leastGrowth = INT64_MAX;
  for (int64_t stretch = 0, done = 0; stretch < stretches; ++stretch) {
    while (done < calls * (stretch + 1) / stretches)
      call(++done);
    held[stretch + 1] = measure();
    leastGrowth = std::min(leastGrowth, held[stretch + 1].heapBytes - held[stretch].heapBytes);
  }
  EXPECT_LT(leastGrowth, std::min<int64_t>(calls / stretches * smallestBlock / 2, 1 << 14));
  EXPECT_LE(held.back().descriptors, held[1].descriptors);
  EXPECT_LE(held.back().mappings, held[1].mappings + 2);
  if (world.rank() == 0)
    std::cout << calls << " calls: " << held.back().heapBytes - held[0].heapBytes
              << " bytes of heap, " << held.back().descriptors - held[0].descriptors
              << " descriptors and " << held.back().mappings - held[0].mappings
              << " mappings more\n";
}

shardroute_code codeOf(shardroute_error *error) {
  const shardroute_code code = shardroute_error_code(error);
  shardroute_error_free(error);
  return code;
}

/// A small gather, with its tensors.
class Gather {
public:
  Gather(World &world, const CompileOptions &options)
      : world{world}, executable(valueOf(compileGather(world, "", 16, 8, options))),
        table(world.impl()->device(), 8), rows(world.impl()->device(), 4),
        gradient(world.impl()->device(), 8), index(world.impl()->device(), {0, 15, 7, 8}),
        inputs{table.view(executable.executable.arguments()[0]),
               index.view(executable.executable.arguments()[1])},
        output(rows.view(executable.executable.results()[0])) {
    prepare();
  }
  Gather(const Gather &) = delete;
  Gather &operator=(const Gather &) = delete;
  ~Gather() { shardroute_plan_free(plan); }

  shardroute_residual *makeResidual() const {
    shardroute_residual *residual = nullptr;
    EXPECT_EQ(codeOf(shardroute_residual_create(plan, &residual)), SHARDROUTE_OK);
    return residual;
  }
  void train(shardroute_residual *residual) {
    const DLTensor slopes = gradient.view(executable.executable.results()[1]);
    EXPECT_EQ(codeOf(shardroute_forward(plan, inputs.data(), 2, &output, 1, residual)),
              SHARDROUTE_OK);
    EXPECT_EQ(codeOf(shardroute_backward(plan, residual, &output, 1, &slopes, 1)), SHARDROUTE_OK);
  }
  void prepare() {
    shardroute_plan_free(std::exchange(plan, nullptr));
    EXPECT_EQ(codeOf(shardroute_prepare(&executable, nullptr, 0, &plan)), SHARDROUTE_OK);
  }
  shardroute_code run() { return codeOf(shardroute_run(plan, inputs.data(), 2, &output, 1)); }
  shardroute_code wait() { return codeOf(shardroute_wait(&world)); }

  shardroute_world world;
  shardroute_executable executable;
  shardroute_plan *plan = nullptr;
  DeviceArray<float> table, rows, gradient;
  DeviceArray<int64_t> index;
  std::array<DLTensor, 2> inputs;
  DLTensor output;
};

CompileOptions forTraining() { return {.strategy = "bucketed", .gradients = Gradients::Split}; }

/// For calls that allocate on the device.
void onCpus(const std::function<void(World &)> &body) {
  onWorlds(2, [&](World &world) {
    if (!world.impl()->device().isHostReadable())
      GTEST_SKIP() << "the CUDA model remembers every allocation, to tell a use after its end";
    body(world);
  });
}

TEST(Leaks, NoneInRunsOrTrainingSteps) {
  onWorlds(2, [](World &world) {
    Gather gather(world, {}), training(world, forTraining());
    shardroute_residual *residual = training.makeResidual();
    expectNoLeak(world, numberOfCalls(), [&](int64_t call) {
      EXPECT_EQ(gather.run(), SHARDROUTE_OK);
      if (call % 10 == 0)
        training.train(residual);
      EXPECT_EQ(gather.wait(), SHARDROUTE_OK);
    });
    shardroute_residual_free(residual);
  });
}

TEST(Leaks, NoneInPlansOrResiduals) {
  onCpus([](World &world) {
    Gather gather(world, forTraining());
    expectNoLeak(world, numberOfCalls() / 10, [&](int64_t) {
      gather.prepare();
      shardroute_residual *residual = gather.makeResidual();
      gather.train(residual);
      EXPECT_EQ(gather.wait(), SHARDROUTE_OK);
      shardroute_residual_free(residual);
    });
  });
}

TEST(Leaks, NoneInFailuresThatAllDiffer) {
  onCpus([](World &world) {
    Gather gather(world, {});
    expectNoLeak(world, numberOfCalls() / 10, [&](int64_t call) {
      int64_t wrong = 100 + call;
      gather.index.write({wrong});
      EXPECT_EQ(gather.run(), SHARDROUTE_OK);
      EXPECT_EQ(gather.wait(), SHARDROUTE_OUT_OF_RANGE);
      int64_t *right = std::exchange(gather.output.shape, &wrong);
      EXPECT_EQ(gather.run(), SHARDROUTE_INVALID_ARGUMENT);
      EXPECT_EQ(gather.wait(), SHARDROUTE_INVALID_ARGUMENT);
      gather.output.shape = right;
    });
  });
}

} // namespace
} // namespace shardroute::runtime
