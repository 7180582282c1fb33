// Ranks in MPI processes. An exchange is a set of non-blocking sends and receives, because
// MPI_Alltoallv has no time-out, counts in `int`, and accepts a message that is too short.

#include "shardroute/MPI.h"

#include "Spin.h"
#include "shardroute/Runtime/Errors.h"
#include "shardroute/Runtime/Rank.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <thread>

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

class MpiCommunicator final : public Communicator {
public:
  MpiCommunicator(MPI_Comm comm, int rank, int size, std::chrono::milliseconds timeout)
      : Communicator(rank, size), comm(comm), timeout(timeout) {
    requests.reserve(2 * static_cast<size_t>(size));
    transfers.reserve(requests.capacity());
  }
  MpiCommunicator(const MpiCommunicator &) = delete;
  MpiCommunicator &operator=(const MpiCommunicator &) = delete;

  ~MpiCommunicator() override {
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (!finalized && status().ok())
      MPI_Comm_free(&comm);
  }

private:
  struct Transfer {
    int peer;
    int bytes;
    bool isReceive;
  };

  Status doExchange(const Exchange &exchange) override {
    int64_t longest = 0;
    for (int peer = 0; peer < size(); ++peer)
      longest = std::max({longest, exchange.sends[peer].bytes, exchange.receives[peer].bytes});
    // Ranks that have fallen out of step time out, instead of mistaking each other's messages.
    unsigned tag = ++exchangesBegun;
    for (char letter : std::string_view(exchange.name))
      tag = tag * 31 + letter;
    for (int64_t done = 0; done < longest; done += maxMessageBytes)
      if (Status round = runRound(exchange, done, static_cast<int>(tag % tagCount)); !round.ok())
        return withContext(exchange.name, round);
    return {};
  }

  /// Moves the part of each block that starts `done` bytes into it.
  Status runRound(const Exchange &exchange, int64_t done, int tag) {
    auto bytesOf = [&](Block block) {
      return static_cast<int>(std::clamp<int64_t>(block.bytes - done, 0, maxMessageBytes));
    };
    requests.clear();
    transfers.clear();
    for (int step = 1; step < size(); ++step) {
      int peer = (rank() + size() - step) % size();
      if (Block block = exchange.receives[peer]; bytesOf(block) > 0)
        SHARDROUTE_TRY(
            checked(MPI_Irecv(exchange.receiveBuffer + block.offset + done, bytesOf(block),
                              MPI_BYTE, peer, tag, comm, track({peer, bytesOf(block), true})),
                    "MPI_Irecv"));
    }
    for (int step = 1; step < size(); ++step) {
      int peer = (rank() + step) % size();
      if (Block block = exchange.sends[peer]; bytesOf(block) > 0)
        SHARDROUTE_TRY(
            checked(MPI_Isend(exchange.sendBuffer + block.offset + done, bytesOf(block), MPI_BYTE,
                              peer, tag, comm, track({peer, bytesOf(block), false})),
                    "MPI_Isend"));
    }
    Block sent = exchange.sends[rank()], wanted = exchange.receives[rank()];
    if (sent.bytes != wanted.bytes)
      return wrongSize(rank(), concat(sent.bytes), wanted.bytes);
    if (bytesOf(sent) > 0)
      std::memcpy(exchange.receiveBuffer + wanted.offset + done,
                  exchange.sendBuffer + sent.offset + done, bytesOf(sent));

    Clock::time_point start = Clock::now();
    for (size_t request = 0; request < requests.size(); ++request)
      SHARDROUTE_TRY(complete(requests[request], transfers[request], start));
    return {};
  }

  MPI_Request *track(Transfer transfer) {
    transfers.push_back(transfer);
    return &requests.emplace_back(MPI_REQUEST_NULL);
  }

  Status complete(MPI_Request &request, Transfer transfer, Clock::time_point start) {
    MPI_Status outcome;
    for (int done = 0;;) {
      int code = MPI_Test(&request, &done, &outcome), kind = MPI_SUCCESS;
      if (code != MPI_SUCCESS && MPI_Error_class(code, &kind) == MPI_SUCCESS &&
          kind == MPI_ERR_TRUNCATE)
        return wrongSize(transfer.peer, "more", transfer.bytes);
      SHARDROUTE_TRY(checked(code, "MPI_Test"));
      if (done)
        break;
      Clock::duration waited = Clock::now() - start;
      if (waited > timeout)
        return aborted("timed out after ", timeout.count(), " ms of waiting for rank ",
                       transfer.peer);
      // MPI moves data only while it is polled, so sleep only once a peer is clearly late.
      if (waited > 50ms)
        std::this_thread::sleep_for(50us);
      else if (waited > 50us)
        std::this_thread::yield();
    }
    int received = transfer.bytes;
    if (transfer.isReceive)
      SHARDROUTE_TRY(checked(MPI_Get_count(&outcome, MPI_BYTE, &received), "MPI_Get_count"));
    return received == transfer.bytes ? Status()
                                      : wrongSize(transfer.peer, concat(received), transfer.bytes);
  }

  Status wrongSize(int peer, const std::string &sent, int64_t wanted) const {
    return aborted("rank ", peer, " sent ", sent, " bytes, but rank ", rank(), " expected ",
                   wanted);
  }

  Result<std::unique_ptr<Communicator>> doSplit(int color, int key) override {
    // MPI_Comm_split has no time-out, so first see that all ranks have come.
    SHARDROUTE_TRY(shareFromHost("split", color).status());
    MPI_Comm part = MPI_COMM_NULL;
    SHARDROUTE_TRY(checked(MPI_Comm_split(comm, color < 0 ? MPI_UNDEFINED : color, key, &part),
                           "MPI_Comm_split"));
    if (part == MPI_COMM_NULL)
      return {nullptr};
    int partRank = 0, partSize = 0;
    MPI_Comm_rank(part, &partRank);
    MPI_Comm_size(part, &partSize);
    return {std::make_unique<MpiCommunicator>(part, partRank, partSize, timeout)};
  }

  /// A late message must not land in a buffer that has been freed.
  void doAbort(const Status & /*reason*/) override {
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
  unsigned exchangesBegun = 0;
  std::vector<MPI_Request> requests;
  std::vector<Transfer> transfers;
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
  auto communicator = std::make_unique<MpiCommunicator>(own, rank, size, options.timeout);
  SHARDROUTE_TRY(verifyWorld(size, options));
  return Rank::makeWorld(makeCpuDevice(), std::move(communicator));
}

} // namespace shardroute
