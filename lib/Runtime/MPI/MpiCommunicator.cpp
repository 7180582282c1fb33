// Ranks in MPI processes. An exchange is a set of non-blocking sends and receives, because
// MPI_Alltoallv has no time-out, counts in `int`, and accepts a message that is too short.

#include "shardroute/MPI.h"

#include "SharedMemory/ArenaCommunicator.h"
#include "Spin.h"
#include "shardroute/Runtime/Errors.h"
#include "shardroute/Runtime/Rank.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <thread>
#include <utility>

namespace shardroute {
namespace runtime {
namespace {

using namespace std::chrono_literals;

/// Larger blocks travel in several rounds.
constexpr int64_t maxMessageBytes = int64_t{1} << 30;
/// The number of tags that every MPI offers.
constexpr unsigned tagCount = 32768;

Status checked(int code, const char *call) {
  if (code == MPI_SUCCESS)
    return {};
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return aborted(call, " failed: ", text.data());
}

using SharedWindows = std::shared_ptr<const Windows>;

/// Collective. Not being able to share is no error, and gives null on all ranks.
/// MPI_Comm_split_type has no time-out, but neither has the MPI_Comm_dup that all ranks have just
/// come through.
Result<SharedWindows> openWindows(MPI_Comm comm, int rank, int size, bool wanted) {
  MPI_Comm node = MPI_COMM_NULL;
  SHARDROUTE_TRY(checked(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node),
                         "MPI_Comm_split_type"));
  int neighbours = 0;
  MPI_Comm_size(node, &neighbours);
  MPI_Comm_free(&node);
  if (neighbours < size)
    return SharedWindows();

  Windows windows{wanted ? Arena::create(size) : nullptr};
  ArenaTicket mine = windows.own ? windows.own->ticket() : ArenaTicket();
  std::vector<ArenaTicket> tickets(size);
  SHARDROUTE_TRY(checked(
      MPI_Allgather(&mine, sizeof(mine), MPI_BYTE, tickets.data(), sizeof(mine), MPI_BYTE, comm),
      "MPI_Allgather"));
  if (std::ranges::count(tickets, 0, &ArenaTicket::bytes) > 0)
    return SharedWindows();

  windows.peers.resize(size);
  int mapped = 1;
  for (int peer = 0; peer < size && mapped; ++peer) {
    if (peer == rank)
      continue;
    windows.peers[peer] = ArenaMapping::open(tickets[peer]);
    mapped = windows.peers[peer].has_value();
  }
  SHARDROUTE_TRY(
      checked(MPI_Allreduce(MPI_IN_PLACE, &mapped, 1, MPI_INT, MPI_MIN, comm), "MPI_Allreduce"));
  return mapped ? std::make_shared<const Windows>(std::move(windows)) : nullptr;
}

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
    return std::exchange(isUnderWay, false)
               ? withContext(exchange.name, completeAll(exchange, Clock::now()))
               : Status();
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

    Clock::time_point start = Clock::now();
    for (int step = 1; step < size() && ragged; ++step) {
      int peer = (rank() + size() - step) % size();
      if (exchange.arrived[peer] < done)
        continue;
      // Open MPI writes all of a large message before it reports that it did not fit, so look
      // first.
      SHARDROUTE_TRY_VALUE(bytes, probe(peer, tag, start));
      if (bytes > bytesOf(exchange.receives[peer]))
        return wrongSize(exchange, peer, bytes < maxMessageBytes ? concat(done + bytes) : "more");
      exchange.arrived[peer] += bytes;
      SHARDROUTE_TRY(receive(peer));
    }
    isUnderWay = exchange.overlaps && std::ranges::none_of(transfers, &Transfer::isFull);
    return isUnderWay ? Status() : completeAll(exchange, start);
  }

  Status completeAll(const Exchange &exchange, Clock::time_point start) {
    for (size_t request = 0; request < requests.size(); ++request)
      SHARDROUTE_TRY(complete(exchange, requests[request], transfers[request], start));
    return {};
  }

  Status copyOwnBlock(const Exchange &exchange) const {
    Block sent = exchange.sends[rank()], wanted = exchange.receives[rank()];
    if (exchange.isRagged() ? sent.bytes > wanted.bytes : sent.bytes != wanted.bytes)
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
                  Clock::time_point start) {
    MPI_Status outcome;
    for (int done = 0;;) {
      int code = MPI_Test(&request, &done, &outcome), kind = MPI_SUCCESS;
      if (code != MPI_SUCCESS && MPI_Error_class(code, &kind) == MPI_SUCCESS &&
          kind == MPI_ERR_TRUNCATE)
        return wrongSize(exchange, transfer.peer, "more");
      SHARDROUTE_TRY(checked(code, "MPI_Test"));
      if (done)
        break;
      SHARDROUTE_TRY(pause(transfer.peer, start));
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
  Result<int> probe(int peer, int tag, Clock::time_point start) const {
    MPI_Status message;
    for (int found = 0;;) {
      SHARDROUTE_TRY(
          checked(MPI_Iprobe(worldRankOf(peer), tag, comm, &found, &message), "MPI_Iprobe"));
      if (found)
        break;
      SHARDROUTE_TRY(pause(peer, start));
    }
    int bytes = 0;
    SHARDROUTE_TRY(checked(MPI_Get_count(&message, MPI_BYTE, &bytes), "MPI_Get_count"));
    return bytes;
  }

  /// Comes between two polls for `peer`, and fails once the time is up.
  Status pause(int peer, Clock::time_point start) const {
    Clock::duration waited = Clock::now() - start;
    if (waited > timeout)
      return aborted("timed out after ", timeout.count(), " ms of waiting for rank ",
                     worldRankOf(peer));
    // MPI moves data only while it is polled, so sleep only once a peer is clearly late.
    if (waited > 50ms)
      std::this_thread::sleep_for(50us);
    else if (waited > 50us)
      std::this_thread::yield();
    return {};
  }

  Status wrongSize(const Exchange &exchange, int peer, const std::string &sent) const {
    return aborted("rank ", worldRankOf(peer), " sent ", sent, " bytes, but rank ",
                   worldRankOf(rank()), " expected ", exchange.isRagged() ? "at most " : "",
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
} // namespace runtime

Result<World> makeMpiWorld(MPI_Comm comm, const WorldOptions &options) {
  using namespace runtime;
  int initialized = 0, finalized = 0, rank = 0, size = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  if (!initialized || finalized)
    return invalidArgument("an MPI world needs MPI to be running, but it is ",
                           finalized ? "finalized" : "not initialized");
  if (comm == MPI_COMM_NULL)
    return invalidArgument("an MPI world needs a communicator, but got MPI_COMM_NULL");

  MPI_Comm own = MPI_COMM_NULL;
  SHARDROUTE_TRY(checked(MPI_Comm_dup(comm, &own), "MPI_Comm_dup"));
  MPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
  MPI_Comm_rank(own, &rank);
  MPI_Comm_size(own, &size);
  // First, so that a rank with bad options leaves no peer waiting for it.
  SHARDROUTE_TRY_VALUE(windows, openWindows(own, rank, size, options.shareMemory));
  auto communicator = std::make_unique<MpiCommunicator>(own, rank, size, windows, options.timeout);
  SHARDROUTE_TRY(verifyWorld(size, options));
  return Rank::makeWorld(makeCpuDevice(), std::move(communicator));
}

} // namespace shardroute
