// A thread for each mate. Each pair of ranks counts its own barriers, so all groups of a mesh use
// the same words. Nothing here traps, since that would ruin the context that the caller shares.
#include "Comm/NCCL/Barrier.h"

#include "Device/CUDA/Window.cuh"

namespace shardroute::runtime::cuda {
namespace {

/// Until then, a waiting thread does not touch the host's memory.
constexpr int64_t spinNanoseconds = 50'000;
constexpr unsigned sleepNanoseconds = 2'000;

struct Call {
  uint64_t name, signature;
  int64_t deadline;
};

/// Shows the watchdog whom this thread waits for, and says whether to go on waiting.
__device__ bool keepsWaiting(const Call &call, Vitals *vitals, int seat, int64_t waited) {
  if (waited < spinNanoseconds)
    return true;
  if (vitals) {
    storeFlag(&vitals->awaitedSeat, seat + 1);
    storeFlag(&vitals->exchange, call.name);
    if (loadFlag(&vitals->isReleased))
      return false;
  }
  if (waited > call.deadline) {
    if (vitals)
      storeFlag(&vitals->expiredSeat, seat + 1);
    return false;
  }
  __nanosleep(sleepNanoseconds);
  return true;
}

__global__ void meetMates(const __grid_constant__ Mates mates, Call call, const Note *outgoing,
                          Note *incoming, Vitals *vitals) {
  const int64_t mate = threadNumber();
  if (mate >= mates.count)
    return;
  auto *header = inWindow<WindowHeader>(mates, mates.self, 0);
  if (loadFlag(&header->isBroken))
    return;
  Seat *here = &header->seats[mates.seats[mate]];
  Seat *there = &inWindow<WindowHeader>(mates, mate, 0)->seats[mates.seats[mates.self]];
  const uint64_t epoch = loadShared(&here->passed) + 1;
  const int64_t start = nanoseconds();

  // After an abort, this rank's window may hold what a failed exchange has left.
  bool mayPass = !vitals || !loadFlag(&vitals->ownAbort);
  if (mayPass) {
    storeShared(&there->messages[epoch % 2], {call.signature, outgoing ? outgoing[mate] : Note{}});
    storeRelease(&there->arrived, epoch);
  }
  bool hasPassed = false;
  do {
    if (loadAcquire(&here->arrived) < epoch || !mayPass)
      continue;
    const Seat::Message message = loadShared(&here->messages[epoch % 2]);
    hasPassed = mayPass = message.signature == call.signature;
    if (hasPassed && incoming)
      incoming[mate] = message.note;
    else if (!hasPassed && vitals)
      storeFlag(&vitals->strayedSeat, mates.seats[mate] + 1);
  } while (!hasPassed && keepsWaiting(call, vitals, mates.seats[mate], nanoseconds() - start));

  if (hasPassed)
    storeShared(&here->passed, epoch);
  else
    storeFlag(&header->isBroken, 1);
  if (vitals && nanoseconds() - start >= spinNanoseconds) {
    storeFlag(&vitals->exchange, 0);
    storeFlag(&vitals->awaitedSeat, 0);
    storeFlag(&vitals->hasMoved, 1);
  }
}

} // namespace

cudaError_t barrier(cudaStream_t stream, const Mates &mates, const Rendezvous &rendezvous,
                    Vitals *vitals, int64_t deadlineNanoseconds) {
  const Call call{reinterpret_cast<uintptr_t>(rendezvous.name), rendezvous.signature,
                  deadlineNanoseconds};
  return launch(stream, mates.count, meetMates, mates, call, rendezvous.outgoing,
                rendezvous.incoming, vitals);
}

} // namespace shardroute::runtime::cuda
