// Faults against the CUDA runtime, in kernels, and against the promise of `Plan::run`.

#include "CudaModel/Faults.h"
#include "CudaModel/PlantedKernels.h"
#include "Runtime/Plan/Lookup.h"
#include "shardroute/CUDA.h"
#include "shardroute/Runtime/Plan/Calls.h"

namespace cudamodel {
namespace {

using namespace shardroute;
using runtime::CallContext;

/// Runs a plan whose code is `planted`. Only the library's NVTX range tells the model of the run.
void runPlan(runtime::EntryPoint planted) {
  World world = valueOf(makeCudaThreadWorlds(1))[0];
  Plan plan =
      valueOf(runtime::executableOf(world, {.run = planted, .workspaceBytes = 8}).prepare());
  static_cast<void>(plan.run({}, {}));
}

TEST(DuringRun, AnAllocationIsCaught) {
  expectFault("cudaMallocAsync during Plan::run", [] {
    runPlan([](CallContext *context, void *const *) {
      static_cast<void>(context->rank.device().allocate(8));
    });
  });
}

TEST(DuringRun, AWaitIsCaught) {
  expectFault("cudaStreamQuery during Plan::run", [] {
    runPlan([](CallContext *context, void *const *) {
      static_cast<void>(context->rank.communicator().drain());
    });
  });
  expectFault("cudaStreamSynchronize during Plan::run", [] {
    runPlan([](CallContext *context, void *const *) {
      static_cast<void>(context->rank.device().download(nullptr, nullptr, 0));
    });
  });
}

TEST(DuringRun, ACopyToOrFromTheHostIsCaught) {
  expectFault("with the host during Plan::run", [] {
    runPlan([](CallContext *context, void *const *buffers) {
      int64_t count = 0;
      static_cast<void>(context->rank.device().download(&count, buffers[0], sizeof(count)));
    });
  });
  expectFault("with the host during Plan::run", [] {
    runPlan([](CallContext *context, void *const *buffers) {
      int64_t count = 0;
      static_cast<void>(context->rank.device().upload(buffers[0], &count, sizeof(count)));
    });
  });
}

TEST(DuringRun, HostCodeThatReadsATensorIsCaught) {
  expectFault("host code touched device memory", [] {
    runPlan([](CallContext *, void *const *buffers) {
      [[maybe_unused]] int count = *static_cast<volatile int *>(buffers[0]);
    });
  });
}

TEST(Streams, RunNothingUntilTheHostAsks) {
  Gpu gpu;
  EXPECT_NE(gpu.firstWord(), 0) << "fresh memory is not zero";
  cudaMemsetAsync(gpu.memory, 0, sizeof(int), gpu.stream);
  Gpu observer;
  copyWords(observer.stream, 1, observer.memory, gpu.memory);
  EXPECT_NE(observer.firstWord(), 0) << "another stream must not find the work done";
  EXPECT_EQ(cudaStreamQuery(gpu.stream), cudaErrorNotReady);
  EXPECT_EQ(cudaStreamQuery(gpu.stream), cudaSuccess);
  EXPECT_EQ(gpu.firstWord(), 0);
}

TEST(Streams, TheWrongCurrentDeviceIsCaught) {
  expectFault("on a stream of GPU 1, but the current device is 0", [] {
    Gpu second(1), first(0);
    copyWords(second.stream, 1, second.memory, second.memory + 1);
  });
}

TEST(Capture, AWaitOrAnAllocationIsCaught) {
  expectFault("cudaStreamSynchronize on a stream that is being captured", [] {
    Gpu gpu;
    gpu.capture([&] { cudaStreamSynchronize(gpu.stream); });
  });
  expectFault("cudaMalloc while a stream is being captured", [] {
    Gpu gpu;
    gpu.capture([&] { cudaMalloc(&gpu.memory, 8); });
  });
}

TEST(Capture, AReplayOnFreedMemoryIsCaught) {
  expectFault("uses device memory that has been freed", [] {
    Gpu gpu;
    cudaGraphExec_t graph = gpu.capture([&] { cudaMemsetAsync(gpu.memory, 0, 4, gpu.stream); });
    cudaFree(gpu.memory);
    cudaGraphLaunch(graph, gpu.stream);
    cudaStreamSynchronize(gpu.stream);
  });
}

TEST(Copies, ARangePastItsAllocationIsCaught) {
  expectFault("uses 8 bytes at offset 252 of an allocation of 256", [] {
    Gpu gpu;
    cudaMemsetAsync(gpu.memory + Gpu::words - 1, 0, 8, gpu.stream);
    cudaStreamSynchronize(gpu.stream);
  });
}

TEST(Kernels, APointerToTheHostOrToAnotherGpuIsCaught) {
  for (bool onHost : {false, true}) {
    expectFault("a kernel followed a pointer that is not live memory of its GPU", [=] {
      Gpu other(1), gpu(0);
      int word = 0;
      copyWords(gpu.stream, 1, gpu.memory, onHost ? &word : other.memory);
      cudaStreamSynchronize(gpu.stream);
    });
  }
}

TEST(Kernels, AWritePastTheEndIsCaught) {
  auto plant = [] {
    Gpu gpu, zeros;
    cudaMemsetAsync(zeros.memory, 0, 8, gpu.stream);
    copyWords(gpu.stream, 2, gpu.memory + Gpu::words - 1, zeros.memory);
    cudaFree(gpu.memory);
  };
  EXPECT_DEATH(plant(), "wrote outside an allocation of 256 bytes|AddressSanitizer");
}

TEST(Kernels, AReadPastTheEndIsCaught) {
  if (!SHARDROUTE_MODEL_FINDS_STRAY_READS)
    GTEST_SKIP() << "needs AddressSanitizer";
  auto plant = [] {
    Gpu gpu;
    copyWords(gpu.stream, 2, gpu.memory, gpu.memory + Gpu::words - 1);
    cudaStreamSynchronize(gpu.stream);
  };
  EXPECT_DEATH(plant(), "AddressSanitizer.*READ of size 4");
}

TEST(Kernels, ARaceWithinOrBetweenBlocksIsCaught) {
  if (!SHARDROUTE_MODEL_FINDS_RACES)
    GTEST_SKIP() << "needs ThreadSanitizer";
  auto plant = [](bool acrossBlocks) {
    Gpu gpu;
    addWithoutAtomics(gpu.stream, acrossBlocks, gpu.memory);
    cudaStreamSynchronize(gpu.stream);
    std::exit(0); // ThreadSanitizer changes the status if it has reported a race.
  };
  EXPECT_DEATH(plant(false), "ThreadSanitizer: data race");
  EXPECT_DEATH(plant(true), "ThreadSanitizer: data race");
}

TEST(Kernels, AnEmptyGridIsRefused) {
  EXPECT_EQ(launchNoBlocks(Gpu().stream), cudaErrorInvalidConfiguration);
}

} // namespace
} // namespace cudamodel
