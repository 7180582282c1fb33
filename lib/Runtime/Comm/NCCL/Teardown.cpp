#include "Comm/NCCL/Teardown.h"

#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <future>
#include <mutex>
#include <system_error>
#include <thread>

namespace shardroute::runtime::cuda {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 5s;

class ExitGate {
public:
  /// Never destroyed. It is first used after CUDA, so its handler runs before CUDA's own.
  static ExitGate &get() {
    static ExitGate *const gate = [] {
      std::atexit([] { get().close(); });
      return new ExitGate;
    }();
    return *gate;
  }

  bool enter() {
    const std::scoped_lock lock(mutex);
    inside += isOpen;
    return isOpen;
  }

  void leave() {
    const std::scoped_lock lock(mutex);
    --inside;
    left.notify_all();
  }

private:
  void close() {
    // In a forked child, the lock may be held by a thread that is not there.
    if (getpid() != process)
      return;
    std::unique_lock lock(mutex);
    isOpen = false;
    left.wait_for(lock, patience, [&] { return inside == 0; });
  }

  std::mutex mutex;
  std::condition_variable left;
  bool isOpen = true;
  int inside = 0;
  pid_t process = getpid();
};

} // namespace

void unlessExiting(const std::function<void()> &work) {
  if (!ExitGate::get().enter())
    return;
  work();
  ExitGate::get().leave();
}

void destroyInBackground(std::weak_ptr<const void> graphs, std::function<void()> destroy) {
  // Made now, since the thread might first ask for it when the process is exiting already.
  ExitGate::get();
  const bool isInGraph = !graphs.expired();
  std::packaged_task<void()> task([graphs = std::move(graphs), destroy = std::move(destroy)] {
    while (!graphs.expired())
      std::this_thread::sleep_for(20ms);
    unlessExiting(destroy);
  });
  const std::future<void> done = task.get_future();
  try {
    std::thread(std::move(task)).detach();
  } catch (const std::system_error &) {
    return; // A leak is better than a hang.
  }
  if (!isInGraph)
    done.wait_for(patience);
}

} // namespace shardroute::runtime::cuda
