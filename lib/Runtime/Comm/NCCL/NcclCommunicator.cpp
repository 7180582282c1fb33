// An exchange is one group of sends and receives, whatever its sizes: NCCL has no uneven
// all-to-all, and expands its even one into just such a group.

#include "Comm/NCCL/NcclCommunicator.h"

#include "Comm/NCCL/Teardown.h"
#include "Comm/Step.h"

namespace shardroute::runtime::cuda {
namespace {

constexpr const char *linking = "opening links";

} // namespace

Result<std::unique_ptr<Communicator>>
NcclCommunicator::create(std::unique_ptr<Connection> connection, Device &device) {
  Result<Relay> relay = Relay::create(*connection, device);
  Result<Buffer> greetings = relay.ok() ? device.allocate(1 + connection->size()) : relay.status();
  if (!greetings.ok()) {
    connection->abort(greetings.status());
    return greetings.status();
  }
  return std::unique_ptr<Communicator>(new NcclCommunicator(std::make_shared<Shared>(
      Shared{std::move(connection), *std::move(relay), *std::move(greetings)})));
}

NcclCommunicator::NcclCommunicator(std::shared_ptr<Shared> shared)
    : Communicator(shared->connection->rank(), shared->connection->size()),
      shared_(std::move(shared)) {}

NcclCommunicator::NcclCommunicator(NcclCommunicator &world, const Members &members)
    : Communicator(world, members), shared_(world.shared_) {}

std::unique_ptr<Communicator> NcclCommunicator::makeGroup(const Members &members) {
  return std::unique_ptr<Communicator>(new NcclCommunicator(*this, members));
}

void NcclCommunicator::usePeerMemory(Result<std::unique_ptr<Windows>> windows) {
  shared_->windows = std::move(windows);
}

Result<PeerMemory *> NcclCommunicator::peerMemory() {
  SHARDROUTE_TRY(shared_->windows.status());
  return shared_->windows->get();
}

Status NcclCommunicator::doExchange(const Exchange &exchange) {
  // NCCL stays on the rank's stream, where it has one order. It is the kernels that step aside.
  if (exchange.overlaps)
    stream().fork();
  const Status status = exchange.isRelayable ? enqueueRelay(exchange) : enqueueBlocks(exchange);
  return status.ok() ? status : withContext(exchange.name, status);
}

Status NcclCommunicator::doFinish(const Exchange & /*exchange*/) {
  stream().join();
  return stream().status();
}

Status NcclCommunicator::enqueueBlocks(const Exchange &exchange) {
  // NCCL compares no sizes. Those of a rank's block for itself are the only ones known here.
  Block sent = exchange.sends[rank()], wanted = exchange.receives[rank()];
  if (sent.bytes != wanted.bytes)
    return misfit(exchange, worldRankOf(rank()), sent.bytes, worldRankOf(rank()), wanted.bytes);
  for (int peer = 0; peer < size(); ++peer) {
    if (const int64_t bytes = exchange.sends[peer].bytes; bytes > 0)
      connection().send(worldRankOf(peer), exchange.source(peer), bytes);
    if (const int64_t bytes = exchange.receives[peer].bytes; bytes > 0)
      connection().receive(worldRankOf(peer), exchange.destination(peer), bytes);
  }
  return connection().enqueueGroup(exchange.name, steps());
}

Status NcclCommunicator::enqueueRelay(const Exchange &exchange) {
  const int64_t bytes = exchange.sends[rank()].bytes;
  stream().enqueue("cudaMemcpyAsync", [&](cudaStream_t handle) {
    return cudaMemcpyAsync(exchange.destination(rank()), exchange.source(rank()), bytes,
                           cudaMemcpyDeviceToDevice, handle);
  });
  return shared_->relay.enqueue(exchange.name, steps(), exchange.destination(0), bytes);
}

Status NcclCommunicator::setUp(const std::function<Status()> &work) {
  const Watchdog::SetUp slow(connection().watchdog());
  Status outcome = work();
  if (status().ok())
    abort(withContext(linking, shared_->relay.enqueue(linking, steps(), nullptr, 0)));
  SHARDROUTE_TRY(drain());
  return outcome;
}

// NCCL opens all of a link's channels at its first message, however short that is.
void NcclCommunicator::openLinks(const std::function<void()> &issue) {
  if (size() == 1 || !status().ok())
    return;
  stream().withoutWork([&] { dryRun(issue); });
  std::byte *greetings = shared_->greetings.get();
  for (auto [isSend, peer] : std::exchange(shared_->wantedLinks, {})) {
    if (isSend)
      connection().send(peer, greetings, 1);
    else
      connection().receive(peer, greetings + 1 + peer, 1);
  }
  abort(withContext(linking, connection().enqueueGroup(linking, steps())));
}

bool NcclCommunicator::hasLinksFor(const std::function<void()> &issue) {
  if (size() > 1)
    stream().withoutWork([&] { dryRun(issue); });
  return std::exchange(shared_->wantedLinks, {}).empty();
}

void NcclCommunicator::noteLinks(const Exchange &exchange) {
  for (int peer = 0; peer < size(); ++peer)
    for (bool isSend : {false, true})
      if (peer != rank() && (isSend ? exchange.sends : exchange.receives)[peer].bytes > 0 &&
          !connection().isOpen(isSend, worldRankOf(peer)))
        shared_->wantedLinks.emplace(isSend, worldRankOf(peer));
}

void NcclCommunicator::meetProcessPeers(const char *name) {
  if (!status().ok())
    return;
  ProcessPeers &peers = connection().processPeers();
  const int64_t meeting = peers.arrive();
  // A rank that has left will not take the step that follows.
  abort(withContext(name, connection().await("the other threads", steps() + 1, [&] {
    return Result<bool>(peers.haveAllArrived(meeting));
  })));
}

template <typename Query>
Status NcclCommunicator::awaitStream(const char *awaited, Query query) {
  SHARDROUTE_TRY(stream().status());
  if (stream().isCapturing())
    return aborted("cannot wait for a stream that is being captured");
  OnGpu current(stream().gpu());
  // A plan may be dropped while another stream is being captured.
  OutsideCapture relaxed;
  return connection().await(awaited, steps(), query);
}

Status NcclCommunicator::doDrain() {
  SHARDROUTE_TRY(awaitStream("the stream to drain",
                             [&] { return stream().isDone(cudaStreamQuery(stream().handle())); }));
  stream().doChoresIfIdle();
  return {};
}

Status NcclCommunicator::doAwait(const Readback &readback) {
  return awaitStream("earlier calls", [&] { return readback.hasArrived(); });
}

void NcclCommunicator::doAbort(const Status &reason) {
  if (!isWorld())
    return;
  stream().fail(reason);
  connection().abort(reason);
}

void NcclCommunicator::endWorld(const std::function<void()> &destroy) {
  connection().processPeers().leave(rank(), steps());
  // Under the caller's capture nothing can tell when earlier work ends, so all is leaked.
  if (!stream().withdraw())
    return;
  destroyInBackground(stream().graphs(), [&stream = stream(), destroy] {
    OnGpu current(stream.gpu());
    OutsideCapture relaxed;
    cudaStreamSynchronize(stream.handle());
    stream.doChoresIfIdle();
    destroy();
  });
}

} // namespace shardroute::runtime::cuda
