// Running kernels, and the doubles of CUB's sort and scan.

#include "CudaModel/Model/DeviceCode.h"
#include "CudaModel/Model/Memory.h"
#include "CudaModel/Model/Streams.h"
#include "Kernels/Common/PrefixSum.h"
#include "Kernels/Common/StableSort.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <thread>

constinit thread_local uint3 threadIdx{}, blockIdx{};

namespace cudamodel {
namespace {

/// The host threads among which a grid's threads are dealt out. ThreadSanitizer then sees a race
/// between any two, of one block or of two, unless their distance is a multiple of this prime.
constexpr unsigned workers = SHARDROUTE_MODEL_FINDS_RACES ? 7 : 1;

using shardroute::runtime::cuda::PairsToSort;

template <typename Word>
void sortPairs(int gpu, const PairsToSort &pairs) {
  auto array = [&](const void *address) {
    return reinterpret_cast<Word *>(storageOf("CUB", gpu, address, pairs.count * sizeof(Word)));
  };
  const Word *keys = array(pairs.keys), *values = array(pairs.values);
  Word *sortedKeys = array(pairs.sortedKeys), *sortedValues = array(pairs.sortedValues);
  const Word mask = ~Word{0} >> (8 * sizeof(Word) - pairs.keyBits);
  std::vector<std::pair<Word, Word>> order(pairs.count);
  for (Word i = 0; i < order.size(); ++i)
    order[i] = {keys[i] & mask, i};
  std::ranges::sort(order);
  for (size_t i = 0; i < order.size(); ++i) {
    sortedKeys[i] = keys[order[i].second];
    sortedValues[i] = values[order[i].second];
  }
}

/// What the "onesweep" sort of CUB 3.0 asks for: five arrays, each aligned, and slack to align all.
size_t sortWorkBytes(const PairsToSort &pairs) {
  const int64_t passes = (pairs.keyBits + 7) / 8, digits = 256;
  const int64_t portions = (pairs.count >> 28) + 1;
  const int64_t tiles = pairs.count / machine().settings.sortTilePairs + 1;
  return portions * passes * (digits * pairs.bytes + 4) + tiles * digits * 4 +
         2 * pairs.count * pairs.bytes + 6 * 255;
}

struct Loader {
  std::set<std::pair<int, const void *>> loaded;
  bool isBusy = false;
};

void load(ApiCall &call, const void *code) {
  auto &loader = immortal<Loader>();
  call.waitUntil("another thread to load a kernel", [&] { return !loader.isBusy; });
  if (!loader.loaded.emplace(thisThread().gpu, code).second || !machine().settings.loadsLazily)
    return;
  loader.isBusy = true;
  synchronizeGpu(call, thisThread().gpu);
  loader.isBusy = false;
}

} // namespace

cudaError_t enqueueKernel(const cudaLaunchConfig_t &config, const void *code,
                          std::function<void(int gpu)> kernel) {
  ApiCall call("a kernel launch");
  const dim3 grid = config.gridDim, block = config.blockDim;
  if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > 1024)
    return cudaErrorInvalidConfiguration;
  if (grid.y * grid.z * block.y * block.z != 1 || config.dynamicSmemBytes || config.numAttrs)
    fault("a launch with several dimensions, shared memory or attributes is not modelled");
  load(call, code);
  enqueue(call, config.stream, {std::move(kernel)});
  ++thisThread().launches.kernels;
  return cudaSuccess;
}

void runGrid(unsigned blocks, unsigned blockThreads, const std::function<void()> &thread) {
  // Every other grid runs backwards, so that no result can rest on the order.
  static bool backwards = false;
  backwards = !backwards;
  std::vector<uint64_t> &sleepers = runningSleepers().threads;
  // Says whether it has ended.
  auto runThread = [&](uint64_t number, bool isRunAgain) {
    blockIdx.x = static_cast<unsigned>(number / blockThreads);
    threadIdx.x = static_cast<unsigned>(number % blockThreads);
    enterThread(isRunAgain);
    try {
      thread();
      return true;
    } catch (const Sleep &) {
      return false;
    }
  };
  if (!sleepers.empty()) {
    while (!sleepers.empty() && runThread(sleepers.back(), /*isRunAgain=*/true))
      sleepers.pop_back();
    return;
  }

  const uint64_t threads = uint64_t{blocks} * blockThreads;
  std::mutex mutex;
  auto runShare = [&](unsigned worker) {
    for (uint64_t turn = worker; turn < threads; turn += workers) {
      if (const uint64_t number = backwards ? threads - 1 - turn : turn;
          !runThread(number, /*isRunAgain=*/false)) {
        const std::scoped_lock lock(mutex);
        sleepers.push_back(number);
      }
    }
  };
  std::vector<std::jthread> others;
  for (unsigned worker = 1; worker < workers; ++worker)
    others.emplace_back(runShare, worker);
  runShare(0);
}

} // namespace cudamodel

cudaError_t shardroute::runtime::cuda::stableSort(cudaStream_t stream, const PairsToSort &pairs,
                                                  void *work, size_t &workBytes) {
  using namespace cudamodel;
  ApiCall call(__func__);
  const size_t needed = cudamodel::sortWorkBytes(pairs);
  if (!work) {
    workBytes = needed;
    return cudaSuccess;
  }
  if (workBytes < needed || pairs.keyBits < 1 || pairs.keyBits > 8 * pairs.bytes)
    return cudaErrorInvalidValue;
  enqueue(call, stream, {[pairs, work, workBytes](int gpu) {
            // First, so that memory which overlaps the keys or the values shows in the result.
            std::memset(storageOf("CUB", gpu, work, workBytes), 0x5a, workBytes);
            pairs.bytes == 4 ? sortPairs<uint32_t>(gpu, pairs) : sortPairs<uint64_t>(gpu, pairs);
          }});
  ++thisThread().launches.libraryCalls;
  return cudaSuccess;
}

cudaError_t shardroute::runtime::cuda::prefixSum(cudaStream_t stream, int64_t count,
                                                 int64_t *numbers, void *work, size_t &workBytes) {
  using namespace cudamodel;
  ApiCall call(__func__);
  // As in CUB 3.0: a state for each tile and for a warp of padding, and slack to align them.
  const size_t needed = 16 * (count / machine().settings.scanTileNumbers + 33) + 511;
  if (!work) {
    workBytes = needed;
    return cudaSuccess;
  }
  if (workBytes < needed)
    return cudaErrorInvalidValue;
  enqueue(call, stream, {[=](int gpu) {
            std::memset(storageOf("CUB", gpu, work, workBytes), 0x5a, workBytes);
            auto *sums = reinterpret_cast<int64_t *>(
                storageOf("CUB", gpu, numbers, count * sizeof(int64_t)));
            std::exclusive_scan(sums, sums + count, sums, int64_t{0});
          }});
  ++thisThread().launches.libraryCalls;
  return cudaSuccess;
}
