// Ranks in one process. Each posts its exchange, and its peers copy straight out of its buffer.

#include "Threads/Barrier.h"
#include "shardroute/Runtime/Errors.h"
#include "shardroute/Runtime/Rank.h"

#include <cstring>
#include <map>
#include <string_view>

namespace shardroute {
namespace runtime {
namespace {

/// What the ranks of one world share.
struct Meeting {
  struct alignas(64) Seat {
    const Exchange *posted = nullptr;
    std::atomic<int64_t> exchangesBegun = 0;
  };

  Meeting(int size, Clock::duration timeout) : barrier(size), seats(size), timeout(timeout) {}

  /// Keeps the first reason, so that all ranks tell the same story.
  Status recordFailure(const Status &reason) {
    std::scoped_lock lock(mutex);
    if (failure.ok())
      failure = reason;
    return failure;
  }

  /// Where the `size` ranks meet that chose `color` in the split at this step.
  std::shared_ptr<Meeting> part(int64_t step, int color, int size) {
    std::scoped_lock lock(mutex);
    std::shared_ptr<Meeting> &part = parts[{step, color}];
    if (!part)
      part = std::make_shared<Meeting>(size, timeout);
    return part;
  }

  Barrier barrier;
  std::vector<Seat> seats;
  Clock::duration timeout;
  /// Set between the two barriers of an exchange, and read after the second.
  std::atomic<bool> mismatched = false;
  std::mutex mutex;
  Status failure;
  std::map<std::pair<int64_t, int>, std::shared_ptr<Meeting>> parts;
};

class ThreadCommunicator final : public Communicator {
public:
  ThreadCommunicator(int rank, std::shared_ptr<Meeting> meeting)
      : Communicator(rank, static_cast<int>(meeting->seats.size())), meeting(std::move(meeting)) {}
  ThreadCommunicator(const ThreadCommunicator &) = delete;
  ThreadCommunicator &operator=(const ThreadCommunicator &) = delete;
  ~ThreadCommunicator() override { leave(aborted("rank ", rank(), " has left the world")); }

private:
  Status doExchange(const Exchange &exchange) override {
    Meeting::Seat &seat = meeting->seats[rank()];
    seat.posted = &exchange;
    seat.exchangesBegun.store(++exchangesBegun, std::memory_order_relaxed);
    if (meeting->barrier.arriveAndWait(meeting->timeout) != Barrier::Outcome::Passed)
      return withContext(exchange.name, meeting->recordFailure(describeTimeout()));

    // Starting at different peers spreads the readers over the buffers.
    for (int step = 0; step < size(); ++step)
      receive(exchange, (rank() + step) % size());

    // No time-out: all ranks are copying, and none may free a buffer that a peer still reads.
    meeting->barrier.arriveAndWait(std::nullopt);
    return meeting->mismatched ? meeting->recordFailure({}) : Status();
  }

  Result<std::unique_ptr<Communicator>> doSplit(int color, int key) override {
    struct Choice {
      int color, key;
    };
    SHARDROUTE_TRY_VALUE(choices, shareFromHost("split", Choice{color, key}));
    if (color < 0)
      return {nullptr};
    int members = 0, before = 0;
    for (int peer = 0; peer < size(); ++peer) {
      if (choices[peer].color != color)
        continue;
      ++members;
      before += std::pair(choices[peer].key, peer) < std::pair(key, rank());
    }
    return {std::make_unique<ThreadCommunicator>(before, meeting->part(steps(), color, members))};
  }

  void doAbort(const Status &reason) override { leave(reason); }

  void leave(const Status &reason) {
    static_cast<void>(meeting->recordFailure(reason));
    meeting->barrier.breakDown();
  }

  void receive(const Exchange &mine, int peer) {
    const Exchange &theirs = *meeting->seats[peer].posted;
    Block sent = theirs.sends[rank()], wanted = mine.receives[peer];
    if (std::string_view(mine.name) != theirs.name)
      mismatch(aborted("rank ", rank(), " is in ", mine.name, ", but rank ", peer, " is in ",
                       theirs.name));
    else if (sent.bytes != wanted.bytes)
      mismatch(aborted(mine.name, ": rank ", peer, " sent ", sent.bytes, " bytes, but rank ",
                       rank(), " expected ", wanted.bytes));
    else if (sent.bytes > 0)
      std::memcpy(mine.receiveBuffer + wanted.offset, theirs.sendBuffer + sent.offset, sent.bytes);
  }

  void mismatch(const Status &reason) {
    static_cast<void>(meeting->recordFailure(reason));
    meeting->mismatched = true;
  }

  Status describeTimeout() const {
    std::string missing;
    for (int peer = 0; peer < size() && missing.empty(); ++peer)
      if (meeting->seats[peer].exchangesBegun < exchangesBegun)
        missing = concat(" for rank ", peer);
    return aborted("timed out after ",
                   std::chrono::duration_cast<std::chrono::milliseconds>(meeting->timeout).count(),
                   " ms of waiting", missing);
  }

  std::shared_ptr<Meeting> meeting;
  int64_t exchangesBegun = 0;
};

} // namespace
} // namespace runtime

Result<std::vector<World>> makeThreadWorlds(int ranks, const WorldOptions &options) {
  using namespace runtime;
  SHARDROUTE_TRY(verifyWorld(ranks, options));
  // Every rank keeps tables with an entry for each peer, so memory grows with the square.
  constexpr int maxThreadRanks = 4096;
  if (ranks > maxThreadRanks)
    return invalidArgument("one process holds at most ", maxThreadRanks, " ranks, but got ", ranks);

  auto meeting = std::make_shared<Meeting>(ranks, options.timeout);
  std::vector<World> worlds;
  for (int rank = 0; rank < ranks; ++rank) {
    SHARDROUTE_TRY_VALUE(
        world,
        Rank::makeWorld(makeCpuDevice(), std::make_unique<ThreadCommunicator>(rank, meeting)));
    worlds.push_back(std::move(world));
  }
  return worlds;
}

} // namespace shardroute
