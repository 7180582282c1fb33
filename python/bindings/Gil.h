// Giving up and taking the GIL on threads that may outlive the interpreter. Python ends such a
// thread by unwinding its stack, which aborts the process in a destructor or in generated code.
// Here it sleeps instead, as it does from Python 3.14 on.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace shardroute::python {

class GilReleased {
public:
  GilReleased() {
    [[maybe_unused]] static const int registered = Py_AtExit(awaitOthers);
    busyThreads += depth++ == 0;
    state = PyEval_SaveThread();
  }
  GilReleased(const GilReleased &) = delete;
  GilReleased &operator=(const GilReleased &) = delete;

  ~GilReleased() {
    busyThreads -= --depth == 0;
    orSleep([&] { PyEval_RestoreThread(state); });
  }

  template <typename Take>
  static void orSleep(Take take) {
    try {
      take();
    } catch (...) {
      for (busyThreads -= depth > 0;;)
        pause();
    }
  }

private:
  /// The process is about to destroy the static objects that a daemon thread's call may be using.
  static void awaitOthers() {
    for (int round = 0; round < 500 && busyThreads > 0; ++round)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }

  static inline std::atomic<int> busyThreads = 0;
  static inline thread_local int depth = 0;
  PyThreadState *state;
};

class GilHeld {
public:
  GilHeld() {
    GilReleased::orSleep([&] { state = PyGILState_Ensure(); });
  }
  GilHeld(const GilHeld &) = delete;
  GilHeld &operator=(const GilHeld &) = delete;
  ~GilHeld() { PyGILState_Release(state); }

private:
  PyGILState_STATE state{};
};

} // namespace shardroute::python
