#include "shardroute/Runtime/Comm/Interrupts.h"

#include "Comm/Spin.h"

#include <atomic>

namespace shardroute::runtime {
namespace {

std::atomic<Status (*)()> hostsCheck = nullptr;

} // namespace

void setInterruptCheck(Status (*check)()) { hostsCheck = check; }

Status checkInterrupts() {
  thread_local Clock::time_point next;
  const auto check = hostsCheck.load();
  if (!check || Clock::now() < next)
    return {};
  next = Clock::now() + std::chrono::milliseconds(50);
  return check();
}

} // namespace shardroute::runtime
