// An exchange is one group of sends and receives, whatever its sizes: NCCL has no uneven
// all-to-all, and expands its even one into just such a group.

#include "CUDA/NcclCommunicator.h"

#include "Step.h"

namespace shardroute::runtime::cuda {

void Departures::fail(const Status &reason) {
  std::scoped_lock lock(mutex_);
  if (failure_.ok())
    failure_ = reason;
}

void Departures::leave(int rank, int64_t steps) {
  std::scoped_lock lock(mutex_);
  if (steps < fewestSteps_) {
    fewestSteps_ = steps;
    firstToLeave_ = rank;
  }
}

Status Departures::check(int64_t steps) {
  std::scoped_lock lock(mutex_);
  if (failure_.ok() && steps > fewestSteps_)
    return aborted("rank ", firstToLeave_, " has left the world");
  return failure_;
}

namespace {

class NcclCommunicator final : public Communicator {
public:
  NcclCommunicator(int rank, int size, std::unique_ptr<Nccl> nccl, std::shared_ptr<Stream> stream,
                   Timeout timeout, std::shared_ptr<Departures> departures)
      : Communicator(rank, size), stream(std::move(stream)), nccl(std::move(nccl)),
        timeout(timeout), departures(std::move(departures)) {}

  /// A group uses the world's communicator, since another would need its own buffers on the GPU.
  NcclCommunicator(NcclCommunicator &world, const Members &members)
      : Communicator(world, members), stream(world.stream), nccl(world.nccl),
        timeout(world.timeout), departures(world.departures) {}

  /// The rank has drained the stream. Aborting instead could drop data that is still on its way.
  ~NcclCommunicator() override {
    if (!isWorld())
      return;
    if (departures)
      departures->leave(rank(), steps());
    OnGpu current(stream->gpu());
    nccl->destroy();
  }

private:
  Status doExchange(const Exchange &exchange) override {
    // NCCL stays on the rank's stream, where it has one order. It is the kernels that step aside.
    if (exchange.overlaps)
      stream->fork();
    Status status = enqueueGroup(exchange);
    return status.ok() ? status : withContext(exchange.name, status);
  }

  Status doFinish(const Exchange & /*exchange*/) override {
    stream->join();
    return stream->status();
  }

  Status enqueueGroup(const Exchange &exchange) {
    SHARDROUTE_TRY(stream->status());
    // NCCL compares no sizes. Those of a rank's block for itself are the only ones known here.
    Block sent = exchange.sends[rank()], wanted = exchange.receives[rank()];
    if (sent.bytes != wanted.bytes)
      return misfit(exchange, worldRankOf(rank()), sent.bytes, worldRankOf(rank()), wanted.bytes);

    OnGpu current(stream->gpu());
    Range range(exchange.name);
    SHARDROUTE_TRY(checked(ncclGroupStart(), "ncclGroupStart"));
    Status posted = postBlocks(exchange);
    ncclResult_t ended = ncclGroupEnd();
    SHARDROUTE_TRY(posted);
    SHARDROUTE_TRY(checked(ended, "ncclGroupEnd"));
    // This waits for NCCL's own thread to enqueue, so that later kernels follow the exchange. It
    // waits for peers only when a link is new, and `prepare` has used them all.
    return pollUntil(timeout, "NCCL to enqueue", [&]() -> Result<bool> {
      SHARDROUTE_TRY_VALUE(ready, nccl->isReady());
      return ready ? Result<bool>(true) : goOnWaiting();
    });
  }

  /// Empty blocks are left out on both sides, since an empty send would need its receive.
  Status postBlocks(const Exchange &exchange) {
    for (int peer = 0; peer < size(); ++peer) {
      if (Block block = exchange.sends[peer]; block.bytes > 0)
        SHARDROUTE_TRY(checked(ncclSend(exchange.source(peer), block.bytes, ncclUint8,
                                        worldRankOf(peer), nccl->handle(), stream->handle()),
                               "ncclSend"));
      if (Block block = exchange.receives[peer]; block.bytes > 0)
        SHARDROUTE_TRY(checked(ncclRecv(exchange.destination(peer), block.bytes, ncclUint8,
                                        worldRankOf(peer), nccl->handle(), stream->handle()),
                               "ncclRecv"));
    }
    return {};
  }

  std::unique_ptr<Communicator> makeGroup(const Members &members) override {
    return std::make_unique<NcclCommunicator>(*this, members);
  }

  Status doDrain() override {
    return pollStream("the stream to drain",
                      [&] { return stream->isDone(cudaStreamQuery(stream->handle())); });
  }

  Status doAwait(const Readback &readback) override {
    return pollStream("earlier calls", [&] { return readback.hasArrived(); });
  }

  template <typename Query>
  Status pollStream(const char *awaited, Query query) {
    SHARDROUTE_TRY(stream->status());
    if (stream->isCapturing())
      return aborted("cannot wait for a stream that is being captured");
    OnGpu current(stream->gpu());
    return pollUntil(timeout, awaited, [&]() -> Result<bool> {
      // In this order, since an error in NCCL ends its kernel as if it had succeeded.
      Result<bool> done = query();
      SHARDROUTE_TRY(nccl->isReady().status());
      return done.ok() && !*done ? goOnWaiting() : done;
    });
  }

  /// The answer of a poll that is not done.
  Result<bool> goOnWaiting() {
    if (departures)
      SHARDROUTE_TRY(departures->check(steps()));
    return false;
  }

  void doAbort(const Status &reason) override {
    if (!isWorld())
      return;
    if (departures)
      departures->fail(reason);
    stream->fail(reason);
    nccl->abort();
  }

  /// First, so that it outlives the kernels that an abort is ending.
  std::shared_ptr<Stream> stream;
  std::shared_ptr<Nccl> nccl;
  Timeout timeout;
  std::shared_ptr<Departures> departures;
};

} // namespace

Result<std::unique_ptr<Communicator>> makeNcclCommunicator(std::unique_ptr<Nccl> nccl,
                                                           std::shared_ptr<Stream> stream,
                                                           Timeout timeout,
                                                           std::shared_ptr<Departures> departures) {
  int rank = 0, size = 0;
  SHARDROUTE_TRY(checked(ncclCommUserRank(nccl->handle(), &rank), "ncclCommUserRank"));
  SHARDROUTE_TRY(checked(ncclCommCount(nccl->handle(), &size), "ncclCommCount"));
  stream->addSide();
  return {std::make_unique<NcclCommunicator>(rank, size, std::move(nccl), std::move(stream),
                                             timeout, std::move(departures))};
}

} // namespace shardroute::runtime::cuda
