// The machine itself: its settings, its GPUs, and the NVTX ranges that show it where a run is.

#include "CudaModel/Model/Machine.h"

#include "Device/CUDA/Stream.h"

#include <nvtx3/nvToolsExt.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace cudamodel {
namespace {

struct Monitor {
  std::mutex mutex;
  std::condition_variable changed;
};

} // namespace

void endWithFault(const char *message) {
  std::fprintf(stderr, "CUDA model fault: %s\n", message);
  std::_Exit(faultExitCode);
}

HostThread &thisThread() {
  thread_local HostThread thread;
  return thread;
}

ApiCall::ApiCall(const char *name) : name_(name), lock_(immortal<Monitor>().mutex) {}

ApiCall::~ApiCall() { wakeWaiters(); }

void wakeWaiters() { immortal<Monitor>().changed.notify_all(); }

void ApiCall::forbidDuringRun() const {
  if (thisThread().runRange > 0)
    fault(name_, " during Plan::run, which may only enqueue");
}

void ApiCall::waitUntil(const char *awaited, const std::function<bool()> &done) {
  const auto start = std::chrono::steady_clock::now();
  // A kernel may be waiting for the time, or for a word that the host writes without any call.
  while (!immortal<Monitor>().changed.wait_for(lock_, std::chrono::milliseconds(10), done))
    if (std::chrono::steady_clock::now() - start > machine().settings.patience)
      fault(name_, " hangs, waiting for ", awaited);
}

WithSettings::WithSettings(const Settings &settings) {
  ApiCall call(__func__);
  previous_ = std::exchange(machine().settings, settings);
}

WithSettings::~WithSettings() {
  ApiCall call(__func__);
  machine().settings = previous_;
}

Launches launches() { return thisThread().launches; }

KernelTraffic takeKernelTraffic() {
  ApiCall call(__func__);
  return std::exchange(machine().kernelTraffic, {});
}

int64_t takePeerBytes() {
  ApiCall call(__func__);
  return std::exchange(machine().peerBytes, 0);
}

int64_t liveResources() {
  ApiCall call(__func__);
  return machine().liveResources;
}

int64_t liveResourcesAfterTeardown(int64_t wanted) {
  auto &monitor = immortal<Monitor>();
  std::unique_lock lock(monitor.mutex);
  monitor.changed.wait_for(lock, std::chrono::seconds(10),
                           [&] { return machine().liveResources <= wanted; });
  return machine().liveResources;
}

} // namespace cudamodel

using namespace cudamodel;

cudaError_t cudaGetDeviceCount(int *count) {
  ApiCall call(__func__);
  if (!machine().settings.hasDriver ||
      machine().settings.driverVersion / 1000 < CUDART_VERSION / 1000)
    return cudaErrorInsufficientDriver;
  *count = machine().settings.gpus;
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
  ApiCall call(__func__);
  *driverVersion = machine().settings.hasDriver ? machine().settings.driverVersion : 0;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int *device) {
  *device = thisThread().gpu;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  ApiCall call(__func__);
  if (device < 0 || device >= machine().settings.gpus)
    return cudaErrorInvalidDevice;
  thisThread().gpu = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device) {
  std::snprintf(pciBusId, len, "0000:%02x:00.0", device);
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char *cudaGetErrorString(cudaError_t error) {
  switch (error) {
  case cudaErrorInsufficientDriver:
    return "the model has no driver";
  case cudaErrorNoDevice:
  case cudaErrorInvalidDevice:
    return "the model has no such GPU";
  case cudaErrorInvalidConfiguration:
    return "invalid configuration argument";
  default:
    return "an error of the model";
  }
}

int nvtxRangePushA(const char *message) {
  HostThread &thread = thisThread();
  ++thread.openRanges;
  if (thread.runRange == 0 && std::string_view(message) == shardroute::runtime::cuda::runRangeName)
    thread.runRange = thread.openRanges;
  return thread.openRanges - 1;
}

int nvtxRangePop() {
  HostThread &thread = thisThread();
  if (thread.openRanges == 0)
    fault("nvtxRangePop without a range");
  if (thread.runRange == thread.openRanges)
    thread.runRange = 0;
  return --thread.openRanges;
}
