// Ranks in one process. Each posts what it is doing, and they meet at a barrier. Peers then copy
// straight out of its buffer, or out of the post itself if that holds all it sends.

#include "Comm/Threads/ThreadCommunicator.h"

#include "Comm/Step.h"
#include "Comm/Threads/Barrier.h"
#include "shardroute/Core/Errors.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <string_view>
#include <thread>
#include <utility>

namespace shardroute::runtime {
namespace {

/// What a rank tells its peers in one step, within one cache line.
struct alignas(64) Post {
  const char *name;
  Step step;
  /// Whether every peer is sent the first `valueBytes` of `value`.
  bool byValue;
  uint8_t valueBytes;
  union {
    const Exchange *exchange;
    Exposure exposure;
    std::array<std::byte, 48> value;
  };
};
static_assert(sizeof(Post) == 64);

/// What the ranks of one world, or of one of its groups, share.
struct Meeting {
  /// Processors fetch cache lines in pairs, so each member has a pair of its own.
  struct Seat {
    struct alignas(128) Slot {
      Post post;
    };
    /// Steps take turns, so a rank can post its next while peers still read its last.
    std::array<Slot, 2> slots;
    /// Peers look at these two only after a failure.
    alignas(128) std::atomic<int64_t> stepsBegun = 0;
    std::atomic<bool> reading = false;
  };

  Meeting(int size, int threads, Clock::duration timeout)
      : barrier(size, threads), seats(size), timeout(timeout) {}

  /// Keeps the first reason, so that all ranks tell the same story.
  Status recordFailure(const Status &reason) {
    std::scoped_lock lock(mutex);
    if (failure.ok())
      failure = reason;
    return failure;
  }

  std::shared_ptr<Meeting> group(const Members &members) {
    std::scoped_lock lock(mutex);
    std::shared_ptr<Meeting> &group = groups[members];
    if (!group)
      group = std::make_shared<Meeting>(members.size(), seats.size(), timeout);
    return group;
  }

  Barrier barrier;
  std::vector<Seat> seats;
  Clock::duration timeout;
  /// Set after the first barrier of an exchange, and read after the second.
  std::atomic<bool> mismatched = false;
  std::mutex mutex;
  Status failure;
  std::map<Members, std::shared_ptr<Meeting>> groups;
};

class ThreadCommunicator final : public Communicator {
public:
  ThreadCommunicator(int rank, std::shared_ptr<Meeting> meeting)
      : Communicator(rank, static_cast<int>(meeting->seats.size())), meeting(std::move(meeting)) {}
  ThreadCommunicator(ThreadCommunicator &world, const Members &members)
      : Communicator(world, members), meeting(world.meeting->group(members)) {}
  ThreadCommunicator(const ThreadCommunicator &) = delete;
  ThreadCommunicator &operator=(const ThreadCommunicator &) = delete;
  ~ThreadCommunicator() override {
    leave(aborted("rank ", worldRankOf(rank()), " has left the world"));
    outlastReaders();
  }

  Sharing sharing() const override { return Sharing::Everything; }

private:
  Status doExchange(const Exchange &exchange) override {
    Post &mine = beginStep(exchange.name, stepOf(exchange));
    const Block first = exchange.sends[0];
    mine.byValue = first.bytes <= std::ssize(mine.value) &&
                   std::ranges::all_of(exchange.sends, [&](Block block) { return block == first; });
    if (mine.byValue) {
      mine.valueBytes = static_cast<uint8_t>(first.bytes);
      mine.value = {};
      if (first.bytes > 0)
        std::memcpy(mine.value.data(), exchange.source(0), first.bytes);
    } else {
      mine.exchange = &exchange;
    }
    SHARDROUTE_TRY(meet());

    bool allByValue = true, fits = true;
    // Starting at different peers spreads the readers over the buffers.
    for (int step = 0; step < size(); ++step) {
      int peer = (rank() + step) % size();
      allByValue &= postOf(peer).byValue;
      fits &= receive(exchange, peer);
    }
    if (!allByValue) {
      // No time-out: all ranks are copying, and none may free a buffer that a peer still reads.
      meeting->barrier.arriveAndWait(rank(), std::nullopt);
      fits = !meeting->mismatched;
    }
    return fits ? Status() : meeting->recordFailure({});
  }

  Status doExpose(const char *name, const Exposure &mine, std::span<Exposure> all) override {
    beginStep(name, Step::Expose).exposure = mine;
    // Before the barrier, so that every rank that passes it knows.
    seat().reading.store(true, std::memory_order_relaxed);
    SHARDROUTE_TRY(meet());
    exposed = true;
    for (int peer = 0; peer < size(); ++peer)
      all[peer] = postOf(peer).exposure;
    return {};
  }

  Status doConceal(const char *name) override {
    beginStep(name, Step::Conceal);
    seat().reading.store(false, std::memory_order_release);
    SHARDROUTE_TRY(meet());
    exposed = false;
    return {};
  }

  std::unique_ptr<Communicator> makeGroup(const Members &members) override {
    return std::make_unique<ThreadCommunicator>(*this, members);
  }

  void doAbort(const Status &reason) override { leave(reason); }

  /// A broken barrier says nothing about who still reads, and the caller may free its buffers next.
  void outlastReaders() override {
    if (!std::exchange(exposed, false))
      return;
    for (const Meeting::Seat &peer : meeting->seats)
      while (peer.reading.load(std::memory_order_acquire))
        std::this_thread::sleep_for(std::chrono::microseconds(100));
  }

  void leave(const Status &reason) {
    static_cast<void>(meeting->recordFailure(reason));
    seat().reading.store(false, std::memory_order_release);
    meeting->barrier.breakDown();
  }

  Meeting::Seat &seat() { return meeting->seats[rank()]; }
  Post &postOf(int peer) { return meeting->seats[peer].slots[stepsBegun % 2].post; }

  Post &beginStep(const char *name, Step step) {
    seat().stepsBegun.store(++stepsBegun, std::memory_order_relaxed);
    Post &post = postOf(rank());
    post.name = name;
    post.step = step;
    return post;
  }

  /// Waits for all posts. If any two differ, every rank fails, and none follows a peer's pointer.
  Status meet() {
    const Post &mine = postOf(rank());
    if (meeting->barrier.arriveAndWait(rank(), meeting->timeout) != Barrier::Outcome::Passed)
      return withContext(mine.name, meeting->recordFailure(describeTimeout()));
    for (int peer = 0; peer < size(); ++peer) {
      const Post &theirs = postOf(peer);
      if (theirs.step != mine.step ||
          (theirs.name != mine.name && std::string_view(theirs.name) != mine.name))
        return meeting->recordFailure(aborted(
            "rank ", worldRankOf(rank()), " is in ", describe(mine.name, mine.step), ", but rank ",
            worldRankOf(peer), " is in ", describe(theirs.name, theirs.step)));
    }
    return {};
  }

  /// Says whether the block fits.
  bool receive(const Exchange &mine, int peer) {
    const Post &post = postOf(peer);
    Block sent = post.byValue ? Block{0, post.valueBytes} : post.exchange->sends[rank()];
    Block wanted = mine.receives[peer];
    if (!fits(mine, sent.bytes, wanted.bytes)) {
      const Status failure =
          misfit(mine, worldRankOf(peer), sent.bytes, worldRankOf(rank()), wanted.bytes);
      static_cast<void>(meeting->recordFailure(aborted(mine.name, ": ", failure.message())));
      meeting->mismatched = true;
      return false;
    }
    if (mine.isRagged())
      mine.arrived[peer] = sent.bytes;
    if (sent.bytes > 0)
      std::memcpy(mine.destination(peer),
                  post.byValue ? post.value.data() : post.exchange->source(rank()), sent.bytes);
    return true;
  }

  Status describeTimeout() const {
    std::string missing;
    for (int peer = 0; peer < size() && missing.empty(); ++peer)
      if (meeting->seats[peer].stepsBegun < stepsBegun)
        missing = concat(" for rank ", worldRankOf(peer));
    return aborted("timed out after ",
                   std::chrono::duration_cast<std::chrono::milliseconds>(meeting->timeout).count(),
                   " ms of waiting", missing);
  }

  std::shared_ptr<Meeting> meeting;
  int64_t stepsBegun = 0;
  /// Whether peers may be reading this rank's buffers.
  bool exposed = false;
};

} // namespace

std::vector<std::unique_ptr<Communicator>>
makeThreadCommunicators(int ranks, std::chrono::milliseconds timeout) {
  auto meeting = std::make_shared<Meeting>(ranks, ranks, timeout);
  std::vector<std::unique_ptr<Communicator>> all(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    all[rank] = std::make_unique<ThreadCommunicator>(rank, meeting);
  return all;
}

} // namespace shardroute::runtime
