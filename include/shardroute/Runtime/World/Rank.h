// The state of one rank: its two seams, its status word, and agreement with its peers.
#pragma once

#include "shardroute/Core/Layout.h"
#include "shardroute/Core/Messenger.h"
#include "shardroute/Runtime/Comm/Communicator.h"
#include "shardroute/Runtime/Device/CallersGraphs.h"
#include "shardroute/Runtime/Kernels/Kernels.h"
#include "shardroute/World.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shardroute::runtime {

class Rank final : public Messenger {
public:
  static Result<World> makeWorld(std::unique_ptr<Device> device,
                                 std::unique_ptr<Communicator> communicator);

  Device &device() { return *device_; }
  Kernels &kernels() { return device_->kernels(); }
  Communicator &communicator() { return *communicator_; }
  int rank() const override { return communicator_->rank(); }
  int size() const override { return communicator_->size(); }

  /// This rank as a member of its group along some axes of a mesh: its number, its peers and its
  /// host messages are the group's, and all else is the world's. Lives as long as the world. Making
  /// one allocates, but is not collective.
  Rank &group(const Shape &mesh, const Shape &axes);
  /// Likewise among the members of this group that have the same place on their nodes.
  Rank &rail(int perNode);
  /// Likewise among those on its node.
  Rank &mates(int perNode);

  /// Likewise for each digit of `radicesOf` this group's size. Empty until `makeRounds`.
  std::span<Rank *const> rounds() const { return rounds_; }
  void makeRounds();

  /// Collective, for a group that has rounds. Rank p's block is the bytes from `start(p)` to
  /// `start(p + 1)` of `all`. This rank's comes from `own`, or if that is null, lies there already.
  /// `model` gives the name, the type, and how the first round counts.
  template <typename Start>
  void gatherInRounds(Exchange model, const std::byte *own, std::byte *all, Start start) {
    int64_t held = 1;
    for (size_t round = rounds_.size(); round-- > 0;) {
      Rank &group = *rounds_[round];
      const int64_t first = rank() - rank() % (held * group.size());
      for (int peer = 0; peer < group.size(); ++peer) {
        const int64_t begin = start(first + peer * held);
        group.receives_[peer] = {begin, start(first + (peer + 1) * held) - begin};
      }
      const Block mine = group.receives_[group.rank()];
      std::ranges::fill(group.sends_, Block{own ? 0 : mine.offset, mine.bytes});
      if (!own)
        group.sends_[group.rank()] = group.receives_[group.rank()] = {};
      model.sendBuffer = own ? std::exchange(own, nullptr) : all;
      model.sends = group.sends_;
      model.receiveBuffer = all;
      model.receives = group.receives_;
      group.communicator().exchange(model);
      model.continues = true;
      held *= group.size();
    }
  }

  /// Collective, and for the world only. Tells the communicator, unless it knows them already.
  Status findNodes();

  /// The failure that made the world unusable, if there is one.
  Status health() const;
  /// Waits for calls that may still use memory which is about to be freed. A failure stays with
  /// the communicator.
  void settle();
  KeptForGraphs &keptForGraphs() { return world_.keptForGraphs_; }

  /// Room to describe one exchange without allocating.
  std::span<Block> sendBlocks() { return sends_; }
  std::span<Block> receiveBlocks() { return receives_; }
  /// Room for a list of bounds over the ranks, likewise.
  std::span<int64_t> spareBounds(int which) { return spareBounds_[which]; }

  /// Where the device counts all bytes that have come through the mates' windows.
  int64_t *windowBytesWord() { return reinterpret_cast<int64_t *>(certainFault() + 1); }
  /// Waits for the device, and reads that.
  Result<int64_t> windowBytes();

  /// Until `endStep`, a sum into `target.table` takes its step, if it has one.
  void beginStep(SumTarget target);
  /// Every sum into a table asks this.
  SumTarget sumTarget(void *table);
  /// Aborts the world unless there has been that one sum, since a step cannot be taken in parts.
  void endStep();

  // Faults, which stay on the device until `wait`.

  Fault *statusWord() { return reinterpret_cast<Fault *>(world_.statusWords_.get()); }
  /// The handle under which the device reports a fault at this place in a program.
  /// It stays valid when the program is gone.
  int64_t positionSite(const std::string &place);
  /// Makes the next `wait` fail with `failure` on every rank, unless an earlier fault wins. It is
  /// ordered on the stream, so a graph that captures it fails each time it is launched.
  void deferFailure(const Status &failure);
  /// The next `wait` fails unless all ranks have noted the same. If their calls differ, one may
  /// have skipped some, and would go on to meet its peers' earlier steps. So that aborts the world.
  void noteCall(int64_t call);
  void noteResidual(int64_t forward);
  /// Collective, and for the world only; see `World::wait`. Allocates nothing unless there is a
  /// fault.
  Status wait();
  /// Collective, and for the world only. Starts a snapshot of the faults so far, which clears them,
  /// and reports the previous snapshot as `wait` would have. Unless that holds a fault, it neither
  /// allocates nor waits for later work. Does nothing under capture. `wait` takes a snapshot that
  /// is still unreported into account.
  Status waitLagging();
  /// Earlier faults belong to the caller's next `wait`, so `work` does not see them. Those that it
  /// leaves behind itself are dropped.
  Status withFaultsAside(const std::function<Status()> &work);
  /// Sets two words on the device, which are both zero unless this rank has met a fault that no
  /// `wait` or `waitLagging` has reported yet.
  void copyUnreportedFaults(int64_t *words);
  /// For the world only. Issues an all-gather of `bytes` from each rank, which needs no plan.
  void relay(const char *name, const std::byte *mine, int64_t bytes, std::byte *all);

  // Host messages. These are collective, allocate on the host and synchronize, so `run` uses none
  // of them. `name` is a static string that says what the ranks are doing.

  /// Every rank's message.
  Result<std::vector<std::string>> allGather(const char *name, std::string_view message);
  Result<std::vector<std::string>> gather(const char *name, std::string_view message) override;
  Result<std::vector<int64_t>> tradeWords(const char *name,
                                          std::span<const int64_t> words) override;
  /// For code that lies below this layer.
  Founders asFounders(const char *name);

  /// The failure of the lowest rank that has one, on every rank.
  Status agree(const char *name, const Status &mine);
  /// The value if all ranks have theirs, and otherwise the same failure on every rank.
  template <typename T>
  Result<T> agree(const char *name, Result<T> mine) {
    Status agreed = agree(name, mine.status());
    return agreed.ok() ? std::move(mine) : Result<T>(agreed);
  }

private:
  struct Site {
    Status failure;
    /// Those of the group that works there.
    int ranks;
  };

  /// Of what was noted since the last `wait`.
  struct Digests {
    uint32_t calls, residuals;
  };

  /// What a rank tells the others in `wait`.
  struct Report {
    Fault fault;
    Digests digests;
  };

  /// The text of a refusal may differ in every call, so it is kept only until it has been reported.
  /// It moves through the first three sites: as the first since the reports were last gathered, as
  /// that of the snapshot, and as that of the reports which are being judged.
  static constexpr int64_t pendingRefusal = 0, snapshotRefusal = 1, judgedRefusal = 2;

  /// Without a `world`, this is one.
  Rank(Rank *world, Device &device, Communicator &communicator);

  Rank &group(const Members &members);
  int64_t internSite(StatusCode code, const std::string &text);
  RouteFaults *certainFault() {
    return reinterpret_cast<RouteFaults *>(reinterpret_cast<Report *>(statusWord()) +
                                           world_.size() + 1);
  }
  /// The site of this rank's fault in the snapshot, or zero.
  int64_t *snapshotSite() { return windowBytesWord() + 1; }
  Status refuseCapture(const char *name) const;
  Status describe(const Fault &fault) const;
  /// The first rank whose report differs from rank 0's in that digest, or 0.
  int64_t firstToDiffer(uint32_t Digests::*digest) const;
  /// Issues the all-gather of the reports, clears this rank's, and says where they will lie.
  const std::byte *gatherReports(const char *name);
  /// Moves the snapshot into `reports_`. Without one, those tell of no fault.
  Status takeSnapshot();
  /// Collective. What `reports_` amount to, on every rank.
  Status judgeReports();

  // Host messages on the CPU, where each goes straight to its receivers.

  /// Exchanges the blocks that have been described, from and to host memory.
  Result<std::string> exchangeFromHost(const char *name, std::string_view message,
                                       int64_t incoming);
  /// Sends `message` to the first `receivers` ranks, and waits for `sizes[p]` bytes from each rank.
  Result<std::vector<std::string>> sendMessages(const char *name, std::string_view message,
                                                int receivers, std::span<const int64_t> sizes);
  Result<std::vector<std::string>> collect(const char *name, std::string_view message,
                                           int receivers);

  // Host messages on a GPU, where a link to every peer would cost too much. The whole world relays
  // them through `staging_`, a piece at a time.

  Status allocateStaging();
  /// For the world only. Every rank's piece, each padded to `bytes`, or nothing unless it `reads`.
  Result<std::string> relayPieces(const char *name, std::string_view piece, int64_t bytes,
                                  bool reads);
  /// The messages of this group's members, which are empty unless this rank `reads`.
  Result<std::vector<std::string>> relayMessages(const char *name, std::string_view message,
                                                 bool reads);
  Result<std::vector<int64_t>> relayWords(const char *name, std::span<const int64_t> words);

  Rank &world_;
  /// A forked child has a copy of this rank, but the streams, sockets and peers are its parent's.
  int process_;
  Device *device_;
  Communicator *communicator_;
  std::vector<Block> sends_, receives_;
  std::array<std::vector<int64_t>, 4> spareBounds_;
  std::map<int, Rank *> rails_, mates_;
  std::vector<Rank *> rounds_;

  // Only the world has the rest, in this order, so that the device outlives all that uses it.
  std::unique_ptr<Device> ownDevice_;
  std::unique_ptr<Communicator> ownCommunicator_;
  /// This rank's report, room for those of all ranks, faults that fail every check, a counter, and
  /// `snapshotSite`.
  Buffer statusWords_;
  /// Null on the CPU.
  Buffer staging_;
  KeptForGraphs keptForGraphs_;
  std::vector<Report> reports_;
  std::unique_ptr<Readback> snapshot_;
  bool hasSnapshot_ = false;
  Digests digests_{};
  struct Stepping {
    SumTarget target = nullptr;
    int sums = 0, steps = 0;
  } stepping_;
  /// A site's handle is its place in `sites_` plus one.
  std::vector<Site> sites_;
  std::map<std::pair<std::string, int>, int64_t> siteHandles_;
  std::map<Communicator *, std::unique_ptr<Rank>> groups_;
};

/// Refuses a number of ranks or options that no backend accepts.
Status verifyWorld(int ranks, const WorldOptions &options);

} // namespace shardroute::runtime
