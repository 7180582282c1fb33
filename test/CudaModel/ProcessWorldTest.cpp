// Ranks that another library has connected, and that follow its streams.

#include "CudaModel/Model/Model.h"
#include "Runtime/Comm/ThreadTransport.h"
#include "Runtime/Plan/Lookup.h"
#include "shardroute/CUDA.h"

#include <array>
#include <deque>

namespace shardroute::runtime {
namespace {

using cudamodel::WithSettings;

/// Rank r asks for GPU `gpus[r]`. The transport carries no messages.
void onOutcomes(const std::vector<int> &gpus, const std::function<void(Result<World> &)> &body) {
  auto runRank = [&](const std::shared_ptr<Transport> &transport) {
    Result<World> world = makeCudaProcessWorld(*transport, gpus[transport->rank()], {});
    body(world);
  };
  onTransports(static_cast<int>(gpus.size()), runRank, {StatusCode::Unavailable, "only NCCL"});
}

void expectRefusal(const std::vector<int> &gpus, StatusCode code, const char *message) {
  onOutcomes(gpus,
             [&](Result<World> &world) { EXPECT_THAT(world.status(), failsWith(code, message)); });
}

TEST(CudaProcesses, RunOnTheGpusThatTheyName) {
  const cudamodel::WithSettings machine({.ranksAreProcesses = true});
  const std::vector gpus = {7, 2, 4};
  onOutcomes(gpus, [&](Result<World> &world) {
    ASSERT_THAT(world.status(), isOk());
    EXPECT_EQ(world->device().device_id, gpus[world->rank()]);
    Plan plan = valueOf(Lookup::compile(*world).prepare());
    Lookup lookup(*world, 1);
    EXPECT_THAT(lookup.run(plan), isOk());
    ASSERT_THAT(world->wait(), isOk());
    lookup.expectResults();
  });
}

TEST(CudaProcesses, AllHearOfOneRanksTrouble) {
  expectRefusal({0, 3, 3}, StatusCode::Unavailable,
                "ranks 1 and 2 are both on the GPU at 0000:03:00.0");
  expectRefusal({0, 64}, StatusCode::Unavailable,
                "rank 1: there is no GPU 64, since the process sees 64 GPUs");
  expectRefusal({-1, 1}, StatusCode::InvalidArgument, "rank 0: the number of a GPU must be");
  WithSettings machine({.hasDriver = false});
  expectRefusal({0, 1}, StatusCode::Unavailable, "no usable driver");
}

class CallersStream {
public:
  explicit CallersStream(int gpu) {
    cudaSetDevice(gpu);
    cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking);
  }
  CallersStream(const CallersStream &) = delete;
  CallersStream &operator=(const CallersStream &) = delete;
  ~CallersStream() { cudaStreamDestroy(handle); }

  cudaStream_t handle = nullptr;
};

/// With two streams of the caller's. The world is back on its own stream before they end.
void onStreams(int ranks, const std::function<void(World &, cudaStream_t, cudaStream_t)> &body) {
  onWorlds(ranks, [&](World &world) {
    cudaStream_t own = valueOf(cudaStreamOf(world));
    const CallersStream first(world.rank()), second(world.rank());
    body(world, first.handle, second.handle);
    EXPECT_THAT(useCudaStream(world, own), isOk());
  });
}

// The model runs only the stream that is waited for, and those that this one waits for.
TEST(ChangingStreams, OrdersEachCallAfterTheLast) {
  WithSettings machine({.hasLegacyStream = true});
  onStreams(2, [](World &world, cudaStream_t first, cudaStream_t second) {
    Plan plan = valueOf(Lookup::compile(world).prepare());
    const std::array<cudaStream_t, 5> streams = {first, nullptr, nullptr, first, second};
    std::deque<Lookup> lookups;
    for (int round = 0; round < std::ssize(streams); ++round)
      lookups.emplace_back(world, round);
    for (size_t round = 0; round < streams.size(); ++round) {
      EXPECT_THAT(useCudaStream(world, streams[round]), isOk());
      EXPECT_EQ(valueOf(cudaStreamOf(world)), streams[round]);
      EXPECT_THAT(lookups[round].run(plan), isOk());
    }
    EXPECT_THAT(useCudaStream(world, nullptr), isOk());
    ASSERT_THAT(world.wait(), isOk());
    for (const Lookup &lookup : lookups)
      lookup.expectResults();
  });
}

TEST(ChangingStreams, TakesProductsAlong) {
  onStreams(1, [](World &world, cudaStream_t first, cudaStream_t /*second*/) {
    Device &device = world.impl()->device();
    ASSERT_THAT(device.kernels().products().prepare(), isOk());
    EXPECT_THAT(useCudaStream(world, first), isOk());
    DeviceArray<float> factor(device, 1, 3), square(device, 1);
    constexpr MatrixLayout layout{1, 1, 0};
    device.kernels().products().multiply({1, 1, 1, 1, ElementType::F32, 1, layout, layout, layout},
                                         factor.data(), factor.data(), square.data());
    EXPECT_THAT(square.read(), testing::ElementsAre(9));
  });
}

TEST(ChangingStreams, EntersACaptureButLeavesItOnlyOnceItHasEnded) {
  onStreams(2, [](World &world, cudaStream_t first, cudaStream_t second) {
    Plan plan = valueOf(Lookup::compile(world).prepare());
    Lookup eager(world, 0), captured(world, 1);
    EXPECT_THAT(eager.run(plan), isOk());

    cudaStreamBeginCapture(first, cudaStreamCaptureModeThreadLocal);
    EXPECT_THAT(useCudaStream(world, first), isOk());
    EXPECT_THAT(captured.run(plan), isOk());
    EXPECT_THAT(useCudaStream(world, first), isOk());
    EXPECT_THAT(world.impl()->waitLagging(), isOk());
    EXPECT_THAT(useCudaStream(world, second),
                failsWith(StatusCode::InvalidArgument, "while its own is being captured"));
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaStreamEndCapture(first, &graph);
    cudaGraphInstantiate(&executable, graph, 0);

    // Only now can that stream wait for the eager call.
    EXPECT_THAT(useCudaStream(world, first), isOk());
    cudaGraphLaunch(executable, first);
    EXPECT_THAT(world.wait(), isOk());
    eager.expectResults();
    captured.expectResults();
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
  });
}

TEST(ChangingStreams, RefusesWhatCannotWorkAndStaysUsable) {
  constexpr StatusCode invalid = StatusCode::InvalidArgument;
  onWorlds(1, [](World &world) {
    const CallersStream foreign(5);
    EXPECT_THAT(useCudaStream(world, foreign.handle),
                failsWith(invalid, "is on GPU 0, but got a stream of GPU 5"));
    EXPECT_THAT(useCudaStream(world, cudaStreamPerThread), failsWith(invalid, "per-thread"));
    EXPECT_THAT(world.wait(), isOk());
  });
  EXPECT_THAT(useCudaStream(valueOf(makeThreadWorlds(1))[0], nullptr),
              failsWith(invalid, "only a CUDA world has a stream"));
}

TEST(LaggingWait, LeavesLaterWorkOnTheStream) {
  onWorlds(1, [](World &world) {
    Plan plan = valueOf(Lookup::compile(world).prepare());
    Lookup lookup(world, 0);
    EXPECT_THAT(world.impl()->waitLagging(), isOk());
    EXPECT_THAT(lookup.run(plan), isOk());
    cudaEvent_t ran = nullptr;
    cudaEventCreateWithFlags(&ran, cudaEventDisableTiming);
    cudaEventRecord(ran, valueOf(cudaStreamOf(world)));
    EXPECT_THAT(world.impl()->waitLagging(), isOk());
    EXPECT_EQ(cudaEventQuery(ran), cudaErrorNotReady);
    cudaEventDestroy(ran);
  });
}

} // namespace
} // namespace shardroute::runtime
