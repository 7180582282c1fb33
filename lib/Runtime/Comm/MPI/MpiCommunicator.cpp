// Ranks in MPI processes. An exchange is a set of non-blocking sends and receives, because
// MPI_Alltoallv has no time-out, counts in `int`, and accepts a message that is too short.

#include "Comm/MPI/MpiCommunicator.h"

#include "Comm/MPI/Polling.h"
#include "Comm/Step.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

namespace shardroute::runtime {
namespace {

/// Larger blocks travel in several rounds.
constexpr int64_t maxMessageBytes = int64_t{1} << 30;
/// The number of tags that every MPI offers.
constexpr unsigned tagCount = 32768;

class MpiCommunicator final : public ArenaCommunicator {
public:
  MpiCommunicator(MPI_Comm comm, int rank, int size, SharedWindows windows,
                  std::chrono::milliseconds timeout)
      : ArenaCommunicator(rank, size, std::move(windows)), comm(comm), timeout(timeout) {
    makeRoom();
  }
  MpiCommunicator(MpiCommunicator &world, const Members &members)
      : ArenaCommunicator(world, members), comm(world.comm), timeout(world.timeout) {
    makeRoom();
  }
  MpiCommunicator(const MpiCommunicator &) = delete;
  MpiCommunicator &operator=(const MpiCommunicator &) = delete;

  ~MpiCommunicator() override {
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (isWorld() && !finalized && status().ok())
      MPI_Comm_free(&comm);
  }

private:
  struct Transfer {
    int peer;
    /// The bytes of the block that earlier rounds have moved.
    int64_t before;
    int bytes;
    bool isReceive;

    /// Whether the block may go on in the next round.
    bool isFull() const { return bytes == maxMessageBytes; }
  };

  void makeRoom() {
    requests.reserve(size_t{2} * size());
    transfers.reserve(requests.capacity());
  }

  Status doFinish(const Exchange &exchange) override {
    if (!std::exchange(isUnderWay, false))
      return {};
    Patience patience(timeout);
    return withContext(exchange.name, completeAll(exchange, patience));
  }

  Status run(const Exchange &exchange, Step step) override {
    // Ranks that have fallen out of step time out, instead of mistaking each other's messages.
    unsigned tag = groupTag() + ++stepsBegun;
    for (char letter : std::string_view(exchange.name))
      tag = tag * 31 + letter;
    tag = tag * 31 + static_cast<unsigned>(step);

    std::ranges::fill(exchange.arrived, 0);
    for (int64_t done = 0;; done += maxMessageBytes) {
      if (Status round = runRound(exchange, done, static_cast<int>(tag % tagCount)); !round.ok())
        return withContext(exchange.name, round);
      if (std::ranges::none_of(transfers, &Transfer::isFull))
        return {};
    }
  }

  /// Moves the part of each block that starts `done` bytes into it. A ragged block ends with its
  /// first message that is not full, which may be an empty one.
  Status runRound(const Exchange &exchange, int64_t done, int tag) {
    auto bytesOf = [&](Block block) {
      return static_cast<int>(std::clamp<int64_t>(block.bytes - done, 0, maxMessageBytes));
    };
    // The offset of an empty block need not lie in the buffer.
    auto receive = [&](int peer) {
      const int bytes = bytesOf(exchange.receives[peer]);
      return checked(MPI_Irecv(bytes > 0 ? exchange.destination(peer) + done : nullptr, bytes,
                               MPI_BYTE, worldRankOf(peer), tag, comm,
                               track({peer, done, bytes, true})),
                     "MPI_Irecv");
    };
    auto send = [&](int peer) {
      const int bytes = bytesOf(exchange.sends[peer]);
      return checked(MPI_Isend(bytes > 0 ? exchange.source(peer) + done : nullptr, bytes, MPI_BYTE,
                               worldRankOf(peer), tag, comm, track({peer, done, bytes, false})),
                     "MPI_Isend");
    };
    const bool ragged = exchange.isRagged();
    requests.clear();
    transfers.clear();
    for (int step = 1; step < size() && !ragged; ++step)
      if (int peer = (rank() + size() - step) % size(); exchange.receives[peer].bytes > done)
        SHARDROUTE_TRY(receive(peer));
    for (int step = 1; step < size(); ++step) {
      int peer = (rank() + step) % size();
      Block block = exchange.sends[peer];
      if (ragged ? block.bytes >= done : block.bytes > done)
        SHARDROUTE_TRY(send(peer));
    }
    if (done == 0)
      SHARDROUTE_TRY(copyOwnBlock(exchange));

    Patience patience(timeout);
    for (int step = 1; step < size() && ragged; ++step) {
      int peer = (rank() + size() - step) % size();
      if (exchange.arrived[peer] < done)
        continue;
      // Open MPI writes all of a large message before it reports that it did not fit, so look
      // first.
      SHARDROUTE_TRY_VALUE(bytes, probe(peer, tag, patience));
      if (bytes > bytesOf(exchange.receives[peer]))
        return wrongSize(exchange, peer, bytes < maxMessageBytes ? concat(done + bytes) : "more");
      exchange.arrived[peer] += bytes;
      SHARDROUTE_TRY(receive(peer));
    }
    isUnderWay = exchange.overlaps && std::ranges::none_of(transfers, &Transfer::isFull);
    return isUnderWay ? Status() : completeAll(exchange, patience);
  }

  Status completeAll(const Exchange &exchange, Patience &patience) {
    for (size_t request = 0; request < requests.size(); ++request)
      SHARDROUTE_TRY(complete(exchange, requests[request], transfers[request], patience));
    return {};
  }

  Status copyOwnBlock(const Exchange &exchange) const {
    Block sent = exchange.sends[rank()], wanted = exchange.receives[rank()];
    if (!fits(exchange, sent.bytes, wanted.bytes))
      return wrongSize(exchange, rank(), concat(sent.bytes));
    if (exchange.isRagged())
      exchange.arrived[rank()] = sent.bytes;
    if (sent.bytes > 0)
      std::memcpy(exchange.destination(rank()), exchange.source(rank()), sent.bytes);
    return {};
  }

  MPI_Request *track(Transfer transfer) {
    transfers.push_back(transfer);
    return &requests.emplace_back(MPI_REQUEST_NULL);
  }

  Status complete(const Exchange &exchange, MPI_Request &request, Transfer transfer,
                  Patience &patience) {
    MPI_Status outcome;
    for (int done = 0;;) {
      int code = MPI_Test(&request, &done, &outcome), kind = MPI_SUCCESS;
      if (code != MPI_SUCCESS && MPI_Error_class(code, &kind) == MPI_SUCCESS &&
          kind == MPI_ERR_TRUNCATE)
        return wrongSize(exchange, transfer.peer, "more");
      SHARDROUTE_TRY(checked(code, "MPI_Test"));
      if (done)
        break;
      SHARDROUTE_TRY(patience.pause("rank ", worldRankOf(transfer.peer)));
    }
    if (!transfer.isReceive || exchange.isRagged())
      return {};
    int received = 0;
    SHARDROUTE_TRY(checked(MPI_Get_count(&outcome, MPI_BYTE, &received), "MPI_Get_count"));
    if (received != transfer.bytes)
      return wrongSize(exchange, transfer.peer, concat(transfer.before + received));
    return {};
  }

  /// The size of the next message from `peer`.
  Result<int> probe(int peer, int tag, Patience &patience) const {
    MPI_Status message;
    for (int found = 0;;) {
      SHARDROUTE_TRY(
          checked(MPI_Iprobe(worldRankOf(peer), tag, comm, &found, &message), "MPI_Iprobe"));
      if (found)
        break;
      SHARDROUTE_TRY(patience.pause("rank ", worldRankOf(peer)));
    }
    int bytes = 0;
    SHARDROUTE_TRY(checked(MPI_Get_count(&message, MPI_BYTE, &bytes), "MPI_Get_count"));
    return bytes;
  }

  Status wrongSize(const Exchange &exchange, int peer, const std::string &sent) const {
    return misfit(exchange, worldRankOf(peer), sent, worldRankOf(rank()),
                  exchange.receives[peer].bytes);
  }

  std::unique_ptr<Communicator> makeGroup(const Members &members) override {
    return std::make_unique<MpiCommunicator>(*this, members);
  }

  void doAbort(const Status & /*reason*/) override {
    // A late message must not land in a buffer that has been freed.
    for (size_t request = 0; request < requests.size(); ++request) {
      if (requests[request] == MPI_REQUEST_NULL)
        continue;
      if (transfers[request].isReceive)
        MPI_Cancel(&requests[request]);
      MPI_Request_free(&requests[request]);
    }
  }

  MPI_Comm comm;
  std::chrono::milliseconds timeout;
  unsigned stepsBegun = 0;
  std::vector<MPI_Request> requests;
  std::vector<Transfer> transfers;
  /// The requests are those of an exchange that overlaps, and has not been finished.
  bool isUnderWay = false;
};

} // namespace

std::unique_ptr<Communicator> makeMpiCommunicator(MPI_Comm comm, SharedWindows windows,
                                                  std::chrono::milliseconds timeout) {
  int rank = 0, size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  return std::make_unique<MpiCommunicator>(comm, rank, size, std::move(windows), timeout);
}

} // namespace shardroute::runtime
