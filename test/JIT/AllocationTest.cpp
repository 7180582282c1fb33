// Proves that a call allocates nothing, by standing in front of the C library's allocator, which
// `new` and MPI use too.

#include "JIT/Programs.h"
#include "Runtime/Conformance/Backend.h"

#include <cerrno>

namespace {

thread_local int64_t allocations = 0;

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): glibc's names.
extern "C" {
void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

void *malloc(size_t bytes) noexcept { return ++allocations, __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) noexcept {
  return ++allocations, __libc_calloc(count, bytes);
}
void *realloc(void *old, size_t bytes) noexcept {
  return ++allocations, __libc_realloc(old, bytes);
}
void *aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return ++allocations, __libc_memalign(alignment, bytes);
}
int posix_memalign(void **memory, size_t alignment, size_t bytes) noexcept {
  *memory = aligned_alloc(alignment, bytes);
  return *memory ? 0 : ENOMEM;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace shardroute::runtime {
namespace {

/// Over many rounds of `issue`, which says whether it succeeded, each followed by both waits.
int64_t allocationsIn(World &world, const std::function<bool()> &issue) {
  auto count = [&] {
    const int64_t before = allocations;
    bool ok = true;
    for (int call = 0; call < 50; ++call)
      ok &= issue() && world.impl()->waitLagging().ok() && world.wait().ok();
    const int64_t made = allocations - before;
    EXPECT_TRUE(ok);
    return made;
  };
  // MPI grows its own pools whenever more messages wait than ever before. An allocation of ours
  // would be in every round.
  int64_t fewest = count();
  for (int round = 0; TRANSPORT_WARMS_UP && round < 4; ++round)
    fewest = std::min(fewest, count());
  return fewest;
}

void expectNoAllocations(World &world, const std::string &strategy) {
  SCOPED_TRACE(strategy);
  constexpr int64_t count = 3000;
  const bool planned = strategy == "planned";
  const std::string marks = planned ? ", shard.invariant" : "";
  Device &device = world.impl()->device();
  std::vector shapes(3, ArgumentShape::local({count}));
  Executable gather =
      valueOf(compile(world, gatherProgram(marks), std::span(shapes).first(2), {strategy}));
  Executable add = valueOf(compile(world, addProgram("", marks), shapes, {strategy}));
  DeviceArray<float> table(device, count, 1), rows(device, count), sums(device, count);
  DeviceArray<int64_t> index(device, randomValues<int64_t>(count, 0, 3 * count - 1));
  const std::vector<TensorInfo> &infos = add.arguments();
  std::vector<DLTensor> invariants, tensors = {table.view(infos[0])};
  (planned ? invariants : tensors).push_back(index.view(infos[1]));
  const size_t inputs = tensors.size();
  tensors.insert(tensors.end(), {rows.view(infos[2]), sums.view(infos[0])});
  std::span all(tensors);

  const int64_t beforePrepare = allocations;
  Plan forward = valueOf(gather.prepare(invariants)), backward = valueOf(add.prepare(invariants));
  ASSERT_GT(allocations, beforePrepare) << "the allocator is not being watched";
  EXPECT_EQ(allocationsIn(world,
                          [&] {
                            return forward.run(all.first(inputs), all.subspan(inputs, 1)).ok() &&
                                   backward.run(all.first(inputs + 1), all.last(1)).ok();
                          }),
            0);

  Plan training = valueOf(valueOf(compile(world, gatherProgram(marks), std::span(shapes).first(2),
                                          {.strategy = strategy, .gradients = Gradients::Split}))
                              .prepare(invariants));
  Residual residual = valueOf(training.makeResidual());
  EXPECT_EQ(
      allocationsIn(
          world,
          [&] {
            return training.forward(all.first(inputs), all.subspan(inputs, 1), residual).ok() &&
                   training.backward(residual, all.subspan(inputs, 1), all.last(1)).ok();
          }),
      0);
}

TEST(Run, AllocatesNothing) {
  onWorlds(3, [](World &world) {
    for (const std::string &strategy : strategiesFor(world))
      expectNoAllocations(world, strategy);
    expectNoAllocations(world, "planned");
  });
}

TEST(Run, AllocatesNothingInGroupsOrToReshard) {
  onWorlds(4, [](World &world) {
    std::array shapes = {ArgumentShape::whole({9, 3}), ArgumentShape::whole({7})};
    Executable executable = valueOf(compile(world, gridProgram(), shapes));
    Plan plan = valueOf(executable.prepare());
    LocalTensors inputs(world, executable.arguments()), outputs(world, executable.results());
    EXPECT_EQ(allocationsIn(world, [&] { return plan.run(inputs.views, outputs.views).ok(); }), 0);
  });
}

/// OpenBLAS has one way for small matrices and one for large ones, and both ask for memory.
TEST(Run, AllocatesNothingForProducts) {
  onWorlds(2, [](World &world) {
    const Program program = valueOf(Program::parse(R"(
        !m = tensor<?x?xf32>
        func.func @main(%x: !m) -> !m {
          %r = linalg.matmul ins(%x, %x : !m, !m) outs(%x : !m) -> !m
          return %r : !m
        })"));
    for (const int64_t side : {36, 200}) {
      const std::array shapes = {ArgumentShape::whole({side, side})};
      Executable square = valueOf(compile(world, program, shapes));
      Plan plan = valueOf(square.prepare());
      DeviceArray<float> x(world.impl()->device(), side * side, 1),
          y(world.impl()->device(), side * side);
      const std::array input = {x.view(square.arguments()[0])},
                       output = {y.view(square.results()[0])};
      const int64_t before = allocations;
      const bool ran = plan.run(input, output).ok();
      EXPECT_EQ(allocations - before, 0);
      EXPECT_TRUE(ran && world.wait().ok());
    }
  });
}

} // namespace
} // namespace shardroute::runtime
