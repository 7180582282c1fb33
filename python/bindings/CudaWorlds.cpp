// Worlds of GPUs, which have threads of their own that call back into Python.

#include "Handles.h"
#include "PythonTransport.h"

#include <bit>
#include <shared_mutex>

namespace shardroute::python {
namespace {

/// A thread that takes the GIL while the interpreter ends is killed, and may take the process
/// along.
class Interpreter {
public:
  /// Needs that the thread does not hold the GIL.
  template <typename Work>
  static void unlessEnding(Work work) {
    const std::shared_lock lock(mutex());
    if (!isEnding)
      work();
  }

  static void end() {
    const GilReleased released;
    const std::scoped_lock lock(mutex());
    isEnding = true;
  }

private:
  static std::shared_mutex &mutex() {
    static auto *const immortal = new std::shared_mutex;
    return *immortal;
  }

  static inline bool isEnding = false;
};

/// `Allocator` in _core.pyi says what the object must have.
class PythonAllocator final : public runtime::GpuAllocator {
public:
  explicit PythonAllocator(nb::object allocator) : allocator(allocator.release()) {}
  PythonAllocator(const PythonAllocator &) = delete;
  PythonAllocator &operator=(const PythonAllocator &) = delete;

  ~PythonAllocator() override {
    Interpreter::unlessEnding([&] { static_cast<void>(call([&] { allocator.dec_ref(); })); });
  }

  Result<void *> allocate(int64_t bytes) override {
    uintptr_t address = 0;
    SHARDROUTE_TRY(call([&] { address = nb::cast<uintptr_t>(allocator.attr("allocate")(bytes)); }));
    return std::bit_cast<void *>(address);
  }

  void release(void *memory) override {
    Interpreter::unlessEnding([&] {
      static_cast<void>(call([&] { allocator.attr("release")(std::bit_cast<uintptr_t>(memory)); }));
    });
  }

private:
  /// This thread has the rank's turn, which a plan that the collector frees would wait for.
  template <typename Work>
  static Status call(Work work) {
    const GilHeld held;
    const bool wasCollecting = PyGC_Disable() != 0;
    const nb::error_scope pending;
    Status outcome = inPython(StatusCode::OutOfMemory, work);
    if (wasCollecting)
      PyGC_Enable();
    return outcome;
  }

  nb::handle allocator;
};

/// Raises an abort in the main thread, as Ctrl-C is raised, unless a call has raised it by then.
struct AbortNotice {
  Status reason;
  std::shared_ptr<std::atomic<bool>> isKnown;

  void send() const {
    Interpreter::unlessEnding([&] {
      auto *copy = new AbortNotice(*this);
      if (Py_AddPendingCall(deliver, copy) != 0)
        delete copy;
    });
  }

  static int deliver(void *sent) {
    const std::unique_ptr<AbortNotice> notice(static_cast<AbortNotice *>(sent));
    try {
      if (!notice->isKnown->exchange(true))
        check(notice->reason);
      return 0;
    } catch (nb::python_error &error) {
      error.restore();
      return -1;
    }
  }
};

/// The end of a world waits for a thread that gives memory back, and so needs the GIL.
World endingWithoutGil(const World &world) {
  return World({world.impl().get(), [owner = world.impl()](runtime::Rank *) mutable {
                  const GilHeld held;
                  const GilReleased released;
                  owner.reset();
                }});
}

WorldHandle cudaWorld(nb::object transport, int gpu, double timeout, bool shareMemory,
                      nb::object allocator) {
  PythonTransport lent(std::move(transport));
  WorldHandle rank{endingWithoutGil(withoutGil(
      [&] { return makeCudaProcessWorld(lent, gpu, worldOptions(timeout, shareMemory)); }))};
  check(useGpuAllocator(rank.world, std::make_shared<PythonAllocator>(std::move(allocator))));
  check(runtime::setAbortAlarm(rank.world, [isKnown = rank.knowsOfAbort](const Status &reason) {
    AbortNotice{{StatusCode::Aborted, reason.message()}, isKnown}.send();
  }));
  return rank;
}

void useStream(const WorldHandle &rank, uintptr_t stream) {
  rank.serveLocally(
      [&] { return runtime::useCudaStream(rank.world, std::bit_cast<void *>(stream)); });
}

} // namespace

void bindCudaWorlds(nb::module_ &module) {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(Interpreter::end));
  module.def("world", cudaWorld);
  module.def("use_stream", useStream);
}

} // namespace shardroute::python
