// A timeline of the runtime calls that programs make.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace shardroute::runtime {

/// While one exists, it records the runtime calls made on its thread, in host time.
class Trace {
public:
  using Clock = std::chrono::steady_clock;
  struct Event {
    const char *name;
    Clock::time_point begin, end;
    /// Negative unless this is a collective.
    int64_t bytesSent;
  };

  /// Events beyond `capacity` are counted and dropped, so that recording never allocates.
  explicit Trace(size_t capacity);
  Trace(const Trace &) = delete;
  Trace &operator=(const Trace &) = delete;
  ~Trace();

  const std::vector<Event> &events() const { return events_; }
  size_t dropped() const { return dropped_; }

  /// Records its own lifetime under a static name, if the thread is being traced.
  class Span {
  public:
    explicit Span(const char *name, int64_t bytesSent = -1);
    Span(const Span &) = delete;
    Span &operator=(const Span &) = delete;
    ~Span();

  private:
    const char *name_;
    int64_t bytesSent_;
    Clock::time_point begin_;
  };

private:
  std::vector<Event> events_;
  size_t dropped_ = 0;
};

} // namespace shardroute::runtime
