// The seam for memory, the stream and graphs.
#pragma once

#include "shardroute/Core/Buffers.h"
#include "shardroute/Runtime/Device/Launch.h"
#include "shardroute/Runtime/Device/Readback.h"
#include "shardroute/Runtime/Params.h"

#include <dlpack/dlpack.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

namespace shardroute::runtime {

class Kernels;

/// Device memory. Any thread may drop it, and it is freed once the work issued so far is done. It
/// may outlive its device.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte *)>>;

/// Issues recorded kernels and exchanges again, on the same memory. It must not outlive the device
/// or the communicators that it uses.
using Graph = std::function<void()>;

/// One rank's memory. Work runs in the order in which it is issued, and may run after the call that
/// issues it has returned.
class Device {
public:
  virtual ~Device() = default;

  virtual DLDevice location() const = 0;
  /// The first failure of the device itself. It never clears.
  virtual Status status() const = 0;
  bool isHostReadable() const { return shardroute::isHostReadable(location().device_type); }
  /// Whether work is queued, so that each launch has a cost and memory cannot be freed at once.
  bool hasStream() const { return location().device_type != kDLCPU; }

  /// Whoever makes a device gives it those.
  Kernels &kernels() const { return *kernels_; }
  void setKernels(std::shared_ptr<Kernels> kernels) { kernels_ = std::move(kernels); }

  virtual Result<Buffer> allocate(int64_t bytes) = 0;
  /// Copies from or to host memory, after all earlier kernels, and returns when it is done.
  virtual Status upload(void *to, const void *host, int64_t bytes) = 0;
  virtual Status download(void *host, const void *from, int64_t bytes) = 0;
  virtual Result<std::unique_ptr<Readback>> makeReadback(int64_t bytes) = 0;

  virtual void copy(const CopyParams &params, void *to, const void *from) = 0;
  virtual void fill(const FillParams &params, void *to) = 0;

  // For devices on which generated code cannot touch elements itself.

  /// Makes the kernels of a PTX text ready to launch. It may allocate and wait.
  virtual Result<LoadedKernels> load(const LoadParams & /*params*/, const char * /*ptx*/) {
    return Status(StatusCode::Unavailable, "this device cannot load PTX");
  }
  /// `arguments` is host memory, with each argument in the low bytes of a word.
  virtual void launch(const LaunchParams & /*params*/, const LoadedKernels & /*kernels*/,
                      const int64_t * /*arguments*/) {}

  // For devices that have a stream. The defaults suit one that runs its kernels at once.

  /// These enclose the work of one `Plan::run`, in which nothing may allocate or wait.
  virtual void beginCall() {}
  virtual void endCall() {}
  /// Whether work is being recorded into a graph instead of run, so that it cannot be waited for.
  virtual bool isCapturing() const { return false; }
  /// Gives `token` to the graph that is being captured. Any thread may drop it, once that graph and
  /// all that were made from it are gone and their launches have ended.
  virtual void tieToCapture(const std::shared_ptr<const void> & /*token*/) {}
  /// Whether plans should `capture` their call.
  virtual bool prefersGraphs() const { return false; }
  /// Records the work that `issue` issues, without running it. All ranks must capture the same
  /// exchanges, and launch the graphs from one capture together.
  virtual Result<Graph> capture(const std::function<void()> & /*issue*/) {
    return Status(StatusCode::Unavailable, "this device has no graphs");
  }

private:
  std::shared_ptr<Kernels> kernels_;
};

} // namespace shardroute::runtime
