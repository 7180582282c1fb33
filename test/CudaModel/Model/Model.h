// A model of a machine with GPUs: doubles of the CUDA runtime, NCCL and NVTX, on which the
// backend's own sources and kernels run on the CPU. It is for tests, and is not a GPU.
//
// It is as strict and as late as the real libraries may be. Work runs only when the host waits for
// it, the host cannot touch device memory, and a send ends only with its receive. A program that
// breaks a rule is ended with a message and `faultExitCode`, even where a GPU would have let it
// pass. A function that is not modelled fails to link.
//
// Programs need not include this header. It is for tests that steer the machine.
#pragma once

#include <nccl.h>

#include <chrono>
#include <cstdint>
#include <set>
#include <string_view>

namespace cudamodel {

inline constexpr int faultExitCode = 70;

struct Settings {
  bool hasDriver = true;
  /// As `cudaDriverGetVersion` and `ncclGetVersion` give them.
  int driverVersion = CUDART_VERSION, ncclVersion = NCCL_VERSION_CODE;
  /// Each rank stands for a process of one node. Then no call waits for another's GPU, but
  /// `ncclCommDestroy` waits for all ranks.
  bool ranksAreProcesses = false;
  /// Whether kernels may use any host memory, so that tensors of other libraries can serve.
  bool sharesHostMemory = false;
  /// How long the first use of a link keeps a non-blocking communicator in progress.
  std::chrono::milliseconds linkSetUp{0};
  /// False stands for GPUs that are too old for it.
  bool acceptsPtx = true;
  /// Whether the legacy default stream may be used. Otherwise that is taken for a forgotten stream.
  bool hasLegacyStream = false;
  int gpus = 64;
  /// GPUs of different nodes cannot map each other's memory.
  int gpusPerNode = 64;
  /// A call of the driver, such as "cuMemMap", that fails on one GPU.
  std::string_view failingCall{};
  int failingGpu = 0;
  /// A kernel's first launch waits for its GPU, and holds up the launches of all threads meanwhile.
  bool loadsLazily = false;

  int64_t bytesPerGpu = int64_t{8} << 30;
  /// How long a blocking call may wait before it counts as a hang.
  std::chrono::milliseconds patience = std::chrono::minutes(2);
  /// The pairs in a tile of CUB's sort, on which its need for memory depends. The real tiles are
  /// larger.
  int64_t sortTilePairs = 2048;
  /// Likewise for its scan.
  int64_t scanTileNumbers = 256;
};

/// Puts settings in force for its lifetime.
class WithSettings {
public:
  explicit WithSettings(const Settings &settings);
  WithSettings(const WithSettings &) = delete;
  WithSettings &operator=(const WithSettings &) = delete;
  ~WithSettings();

private:
  Settings previous_;
};

/// What the calling thread has enqueued so far. The contents of a graph are not counted again.
struct Launches {
  int64_t kernels = 0;
  int64_t groups = 0;
  int64_t graphs = 0;
  /// CUB's sorts and scans, each of which is several kernels; and copies and fills by CUDA itself.
  int64_t libraryCalls = 0, copies = 0;

  int64_t all() const { return kernels + groups + graphs + libraryCalls + copies; }
};
Launches launches();

/// The bytes that kernels loaded from PTX have read and written. A GPU moves whole sectors of 32.
struct KernelTraffic {
  /// What the threads asked for.
  int64_t byThreads = 0;
  /// The sectors of each request, which the n-th accesses of a warp's threads make together.
  int64_t byWarps = 0;
  /// The sectors that each block touched, which is what passes a cache that keeps all of those.
  int64_t byBlocks = 0;
};
/// That of all GPUs since the last call.
KernelTraffic takeKernelTraffic();

/// The bytes that kernels have read and written in the memory of other GPUs since the last call.
int64_t takePeerBytes();

/// Makes the live communicators on a GPU report an asynchronous error, as a broken link would.
void breakLinks(int gpu, ncclResult_t error);

/// The peers to or from which the live communicators on a GPU have opened a link.
std::set<int> linkedPeers(int gpu);
/// What NCCL would hold for those links if they were NVLink's.
int64_t linkBytes(int gpu);

/// The allocations, streams, graphs, libraries and communicators that have not been released.
int64_t liveResources();
/// The same, once it has come down to `wanted` or some seconds have passed.
int64_t liveResourcesAfterTeardown(int64_t wanted = 0);

} // namespace cudamodel
