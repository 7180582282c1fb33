// The seam for moving bytes between ranks.
#pragma once

#include "shardroute/Executable.h"
#include "shardroute/Runtime/Comm/PeerMemory.h"
#include "shardroute/Runtime/Device/Device.h"
#include "shardroute/Status.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

namespace shardroute::runtime {

struct ExchangeLog;

/// `sends[p]` of this rank arrives as `receives[rank()]` of rank p, and the two have the same size,
/// which may be zero. Both lists have one block for every rank, this one included. Blocks that are
/// sent may overlap one another; a block that is received overlaps nothing.
struct Exchange {
  /// A static string, the same on all ranks, for messages and traces.
  const char *name;
  const std::byte *sendBuffer;
  std::span<const Block> sends;
  std::byte *receiveBuffer;
  std::span<const Block> receives;
  /// A later round of a collective that has been counted already.
  bool continues = false;
  /// Empty on all ranks, or an entry for every rank, which makes the exchange ragged: `receives[p]`
  /// is only the room, rank p may send fewer bytes or none, and `arrived[p]` gets their number, or
  /// zero after a failure. NCCL needs its sizes beforehand, so it is never asked for this.
  std::span<int64_t> arrived;
  /// For blocks that have been packed, beside others that travel from and to their tensors.
  std::byte *staging = nullptr;
  /// It may go on until `Communicator::finish`, beside the kernels that are issued meanwhile. Those
  /// leave its buffers alone. Ranks need not agree on this. Not for a ragged exchange.
  bool overlaps = false;
  /// Only for logs. The size of every block is a multiple of its width.
  ElementType type = ElementType::I8;
  /// False for what ranks tell each other about their work, as opposed to the work itself.
  bool logged = true;
  /// The whole world takes part, each rank sends one block to all, and these have one size and
  /// arrive packed in the order of the ranks. A backend may then pass them on from rank to rank.
  bool isRelayable = false;

  bool isRagged() const { return !arrived.empty(); }
  /// Where a block starts, which must not be empty.
  const std::byte *source(int peer) const {
    return (sends[peer].staged ? staging : sendBuffer) + sends[peer].offset;
  }
  std::byte *destination(int peer) const {
    return (receives[peer].staged ? staging : receiveBuffer) + receives[peer].offset;
  }
};

/// Which of a rank's memory all of the peers on its node can read in place.
enum class Sharing : uint8_t { None, Allocated, Everything };

/// The buffers that a rank lets its peers read.
using Exposure = std::array<const std::byte *, 2>;

/// Ranks of the world, in the order in which a group numbers them.
using Members = std::vector<int>;

/// Every collective is built from one primitive, so a backend is small and all behave alike.
class Communicator {
public:
  Communicator(int rank, int size) : rank_(rank), size_(size) {}
  Communicator(const Communicator &) = delete;
  Communicator &operator=(const Communicator &) = delete;
  virtual ~Communicator() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }
  int worldRankOf(int peer) const { return isWorld() ? peer : members_[peer]; }

  /// Collective, even for a rank that has nothing to send or receive. The buffers are device
  /// memory, and the exchange is ordered with the device's kernels. Allocates nothing. A failure
  /// is kept in `status`, and makes later exchanges do nothing.
  void exchange(const Exchange &exchange);
  /// Ends an exchange that overlaps, and must come before the next one. Does nothing after another.
  void finish(const Exchange &exchange);

  /// The same on all ranks.
  virtual Sharing sharing() const { return Sharing::None; }
  /// Memory that peers can read, only under `Sharing::Allocated`. Not collective, nor is freeing.
  /// It starts at a multiple of `bufferAlignment`, may outlive the communicator, and may be freed
  /// by any thread.
  virtual Result<Buffer> allocateShared(int64_t bytes);
  /// Whether peers can read this range. They can read an empty one, unless nothing is shared.
  bool isShared(const void *data, int64_t bytes) const;

  /// A collective barrier, after which `all[p]` holds rank p's buffers as addresses in this
  /// process, for reading only. Null stays null, and a pointer that is not shared arrives as null
  /// on peers. Counts as one collective, and allocates nothing. A failure is kept in `status`, and
  /// leaves the peers' entries null. The addresses hold until `conceal`, or until `status` fails.
  /// Backends that never share fail, and so do groups that span nodes.
  void expose(const char *name, const Exposure &mine, std::span<Exposure> all);
  /// A collective barrier that must follow each successful `expose`. Afterwards the rank may change
  /// or free its buffers, even if this fails. Threads therefore wait for a peer that still reads,
  /// however long, so nothing between the two may block. Adds `bytesRead` to the bytes sent.
  void conceal(const char *name, int64_t bytesRead);

  /// For GPUs. If there is none, the failure says why. The same on all ranks.
  virtual Result<PeerMemory *> peerMemory() {
    return Status(StatusCode::Unavailable, "they are not on GPUs");
  }
  /// Counts and logs a stay in the mates' windows as one collective, whose bytes only the device
  /// knows. `continues` is as in `Exchange`. Gives its entry in the log, or -1.
  int64_t countVisit(const char *name, int firstMate, int mates, bool continues);

  const Nodes &nodes() const { return world_->nodes_; }
  bool knowsNodes() const { return world_->knowsNodes_; }
  void setNodes(Nodes nodes) {
    world_->nodes_ = std::move(nodes);
    world_->knowsNodes_ = true;
  }
  /// Counts later traffic as if every so many ranks were a node. Zero goes back to `nodes`.
  void assumeRanksPerNode(int64_t ranks) { world_->assumedRanksPerNode_ = ranks; }

  /// A view of the world's communicator that talks only to `members`, of which this rank is one.
  /// It shares the world's transport, memory, traffic and fate, and lives as long. Making one
  /// allocates, but is not collective. All ranks of the world take the same steps in the same
  /// order, each within its own group.
  Communicator &group(const Members &members);

  /// Waits until everything issued so far, kernels included, is done, or the time-out has passed.
  Status drain();
  /// Likewise, but only for a readback that has been started, and all that was issued before it.
  Status await(const Readback &readback);

  // For backends that open a link between two ranks at its first use, which is slow and takes
  // memory. These are collective, and for the world only.

  /// Does `work`, which may open links, and then waits for all ranks, so that no later exchange
  /// spends its time-out on that. Within it, the time-out is that for making a world.
  virtual Status setUp(const std::function<Status()> &work) { return work(); }
  /// Within `setUp`, opens the links that `issue` would use. None of its kernels and exchanges run.
  virtual void openLinks(const std::function<void()> & /*issue*/) {}
  /// Whether those are all open. Only this one is not collective, and needs no `setUp`.
  virtual bool hasLinksFor(const std::function<void()> & /*issue*/) { return true; }
  /// Waits on the host for the ranks of this process. Until they are here, they may be in a call
  /// that waits for every GPU, and so for any exchange that this rank has issued.
  virtual void meetProcessPeers(const char * /*name*/) {}

  /// Gives up on the world, if it has not failed already.
  void abort(Status reason);
  /// Takes over a failure that the backend has found on a thread of its own.
  void noticeFailure() { abort(world_->backgroundFailure()); }
  /// For the world only. Calls `destroy`, which ends this communicator too. A backend whose end
  /// waits for others does that on another thread, and may return first.
  virtual void endWorld(const std::function<void()> &destroy) { destroy(); }
  const Status &status() const { return world_->status_; }

  /// Totals since the world was made, in all of its groups.
  Traffic traffic() const { return world_->traffic_; }
  /// For what making the world has exchanged.
  void forgetTraffic() { world_->traffic_ = {}; }
  /// Counts the launch of a graph whose exchanges make this much traffic.
  void countReplay(Traffic traffic);
  /// Appends the later exchanges of the world and its groups to `log`, which may allocate. Null
  /// ends that.
  void logTo(ExchangeLog *log) { world_->log_ = log; }
  ExchangeLog *log() const { return world_->log_; }

protected:
  /// For a group.
  Communicator(Communicator &world, const Members &members);

  bool isWorld() const { return world_ == this; }
  /// The exchanges and replays issued in the world and its groups. Ranks in step agree on it.
  int64_t steps() const { return world_->steps_; }
  /// For the world only. The exchanges of `issue` go to `noteLinks`, and are not made or counted.
  void dryRun(const std::function<void()> &issue);

private:
  virtual Status doExchange(const Exchange &exchange) = 0;
  virtual Status doFinish(const Exchange & /*exchange*/) { return {}; }
  virtual void noteLinks(const Exchange & /*exchange*/) {}
  virtual Status backgroundFailure() const { return {}; }
  /// Fills the peers' entries of `all`.
  virtual Status doExpose(const char *name, const Exposure &mine, std::span<Exposure> all);
  virtual Status doConceal(const char * /*name*/) { return {}; }
  /// Where all that `allocateShared` gives lies.
  virtual std::span<const std::byte> sharedRange() const { return {}; }
  /// Called on the world's communicator only.
  virtual std::unique_ptr<Communicator> makeGroup(const Members &members) = 0;
  /// Called on the world's communicator only. Backends whose exchanges are done when they return
  /// need not override these two.
  virtual Status doDrain() { return {}; }
  virtual Status doAwait(const Readback & /*readback*/) { return {}; }
  /// Called once, on the world's first failure, to release peers or resources.
  virtual void doAbort(const Status & /*reason*/) {}
  /// Called once every group has been aborted, since a reader may be waiting in any of them.
  virtual void outlastReaders() {}

  void count(Traffic traffic);
  bool isOnAnotherNode(int peer) const;
  void logSplits(const Exchange &exchange);

  int rank_;
  int size_;
  Communicator *world_ = this;
  Members members_;
  Status status_;
  Traffic traffic_;
  Nodes nodes_;
  int64_t assumedRanksPerNode_ = 0;
  int64_t steps_ = 0;
  bool isDryRun_ = false, knowsNodes_ = false;
  ExchangeLog *log_ = nullptr;
  /// Last, so that the groups can read the status while they are destroyed.
  std::map<Members, std::unique_ptr<Communicator>> groups_;
};

/// Memory on `device` that peers can read in place, if they can read any. Not collective. It may
/// outlive both arguments.
Result<Buffer> allocateReadable(Communicator &communicator, Device &device, int64_t bytes);

} // namespace shardroute::runtime
