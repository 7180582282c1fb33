// What all parts of the model share: one lock, the calling thread's state, and faults.
#pragma once

#include "CudaModel/Model/Model.h"
#include "shardroute/Core/Errors.h"

#include <functional>
#include <mutex>
#include <string>
#include <vector>

namespace cudamodel {

[[noreturn]] void endWithFault(const char *message);

template <typename... Parts>
[[noreturn]] void fault(const Parts &...parts) {
  endWithFault(shardroute::concat(parts...).c_str());
}

/// State that outlives static destructors, which may still call the model.
template <typename State>
State &immortal() {
  static auto *state = new State;
  return *state;
}

struct Machine {
  Settings settings;
  int64_t liveResources = 0, peerBytes = 0;
  KernelTraffic kernelTraffic;
};
inline Machine &machine() { return immortal<Machine>(); }

struct HostThread {
  int gpu = 0;
  Launches launches;
  /// How many NVTX ranges are open, and how many were when that of `Plan::run` opened.
  int openRanges = 0;
  int runRange = 0;
};
HostThread &thisThread();

/// Holds the machine's lock for one call of a modelled function.
class ApiCall {
public:
  explicit ApiCall(const char *name);
  ApiCall(const ApiCall &) = delete;
  ApiCall &operator=(const ApiCall &) = delete;
  ~ApiCall();

  const char *name() const { return name_; }

  /// For calls that allocate, wait, query or copy to or from the host.
  void forbidDuringRun() const;
  /// Lets other threads call the model until `done` holds. It is tested under the lock.
  void waitUntil(const char *awaited, const std::function<bool()> &done);

private:
  const char *name_;
  std::unique_lock<std::mutex> lock_;
};

/// Has the threads in `waitUntil` look again. The end of every call does so too.
void wakeWaiters();

} // namespace cudamodel
