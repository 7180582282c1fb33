#include "shardroute/Runtime/Device/Trace.h"

namespace shardroute::runtime {
namespace {

thread_local Trace *activeTrace = nullptr;

} // namespace

Trace::Trace(size_t capacity) {
  events_.reserve(capacity);
  activeTrace = this;
}

Trace::~Trace() { activeTrace = nullptr; }

Trace::Span::Span(const char *name, int64_t bytesSent) : name_(name), bytesSent_(bytesSent) {
  if (activeTrace)
    begin_ = Clock::now();
}

Trace::Span::~Span() {
  if (!activeTrace)
    return;
  if (activeTrace->events_.size() < activeTrace->events_.capacity())
    activeTrace->events_.push_back({name_, begin_, Clock::now(), bytesSent_});
  else
    ++activeTrace->dropped_;
}

} // namespace shardroute::runtime
