// The machine's lock hides races between GPUs from ThreadSanitizer, so vector clocks find them.
// They find a race whichever way it happens to go.
#include "CudaModel/Model/SharedAccesses.h"

#include "CudaModel/Model/Machine.h"
#include "CudaModel/Model/VirtualMemory.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <deque>
#include <unordered_map>

namespace cudamodel {
namespace {

constexpr int mostGpus = 256;

/// How many releases of each GPU are known to have come before.
using Clocks = std::array<uint32_t, mostGpus>;

struct State {
  /// A grid's threads may run on several of the host's.
  std::mutex mutex;
  int gpu = 0;
  Sleepers *sleepers = nullptr;
  std::array<Clocks, mostGpus> known{};
  /// What each release of a flag knew. An acquire learns only from the oldest that is left, since a
  /// later one might not have happened yet.
  std::unordered_map<const void *, std::deque<Clocks>> released;
};

State &state() { return immortal<State>(); }

thread_local bool repeatsStores = false, hasReadClock = false;

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

std::byte *access(const void *address, size_t bytes, bool writes) {
  const int gpu = state().gpu;
  const Clocks &known = state().known[gpu];
  const MappedBytes mapped = resolveVirtual(gpu, address, bytes);
  const History::Access current{static_cast<uint32_t>(gpu), known[gpu] + 1};
  auto requireOrdered = [&](History::Access earlier, const char *what) {
    if (earlier.gpu != current.gpu && earlier.clock > known[earlier.gpu])
      fault("GPU ", gpu, writes ? " writes" : " reads", " memory of GPU ", mapped.gpu, " that GPU ",
            earlier.gpu, " has ", what, ", but no barrier orders the two");
  };
  for (History &byte : std::span(mapped.history, bytes)) {
    requireOrdered(byte.write, "written");
    if (writes)
      requireOrdered(byte.read, "read");
    History::Access &latest = writes ? byte.write : byte.read;
    // The threads of a row all read its request, which crosses once.
    if (mapped.gpu != gpu && (latest.gpu != current.gpu || latest.clock != current.clock))
      ++machine().peerBytes;
    latest = current;
  }
  return mapped.storage;
}

/// In a window, or in pinned host memory.
std::atomic_ref<uint64_t> flagAt(const void *address) {
  const void *storage =
      isVirtual(address) ? resolveVirtual(state().gpu, address, sizeof(uint64_t)).storage : address;
  return std::atomic_ref(*static_cast<uint64_t *>(const_cast<void *>(storage)));
}

const void *identityOf(const void *flag) {
  return resolveVirtual(state().gpu, flag, sizeof(uint64_t)).storage;
}

} // namespace

void enterLaunch(int gpu, Sleepers &sleepers) {
  state().gpu = gpu;
  state().sleepers = &sleepers;
  if (sleepers.threads.empty())
    sleepers.startNanoseconds = now();
}

Sleepers &runningSleepers() { return *state().sleepers; }

void enterThread(bool isRunAgain) {
  repeatsStores = isRunAgain;
  hasReadClock = false;
}

void readShared(const void *address, void *value, size_t bytes) {
  const std::scoped_lock lock(state().mutex);
  std::memcpy(value, access(address, bytes, /*writes=*/false), bytes);
}

void writeShared(void *address, const void *value, size_t bytes) {
  const std::scoped_lock lock(state().mutex);
  if (!repeatsStores)
    std::memcpy(access(address, bytes, /*writes=*/true), value, bytes);
}

uint64_t readFlag(const void *address, bool acquires) {
  const std::scoped_lock lock(state().mutex);
  const uint64_t value = flagAt(address).load();
  repeatsStores &= !acquires;
  if (!acquires || value == 0)
    return value;
  if (std::deque<Clocks> &releases = state().released[identityOf(address)]; !releases.empty()) {
    Clocks &known = state().known[state().gpu];
    std::ranges::transform(known, releases.front(), known.begin(), std::ranges::max);
    releases.pop_front();
  }
  return value;
}

void writeFlag(void *address, uint64_t value, bool releases) {
  const std::scoped_lock lock(state().mutex);
  if (repeatsStores)
    return;
  if (releases) {
    Clocks &known = state().known[state().gpu];
    ++known[state().gpu];
    std::deque<Clocks> &releases = state().released[identityOf(address)];
    // Those are from a world that is gone.
    if (flagAt(address) == 0)
      releases.clear();
    releases.push_back(known);
  }
  flagAt(address).store(value);
}

// Some time always passes, so that no thread spins.
int64_t readClock() {
  constexpr int64_t step = 100'000;
  if (!std::exchange(hasReadClock, true))
    return runningSleepers().startNanoseconds;
  return now() + step;
}

} // namespace cudamodel
