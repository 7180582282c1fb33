#include "Comm/NCCL/Windows.h"

#include "Comm/Agreement.h"
#include "Comm/NCCL/Barrier.h"
#include "Comm/NCCL/DescriptorPost.h"

#include <numeric>

namespace shardroute::runtime::cuda {
namespace {

using namespace std::chrono_literals;

/// For steps that all ranks begin together, and whose failure only means falling back to NCCL.
constexpr Timeout probeTimeout = 20s;

int64_t inNanoseconds(Timeout timeout) { return std::chrono::nanoseconds(timeout).count(); }

} // namespace

Windows::Windows(Communicator &communicator, Connection &connection)
    : communicator_(communicator), connection_(connection),
      run_(communicator.nodes().runOf(connection.rank(), connection.size())) {}

Result<std::unique_ptr<Windows>> Windows::create(const Founders &world, Communicator &communicator,
                                                 Connection &connection, Device &device) {
  std::unique_ptr<Windows> windows(new Windows(communicator, connection));
  SHARDROUTE_TRY(world.agree(windows->reserveAddresses()));
  SHARDROUTE_TRY(windows->reserve(world, windowHeaderBytes));
  SHARDROUTE_TRY(world.agree(windows->probe(world, device)));
  connection.setFirstSeated(static_cast<int>(windows->run_.start));
  return windows;
}

Status Windows::reserveAddresses() {
  SHARDROUTE_TRY_VALUE(granularity, mappingGranularity(stream().gpu()));
  granularity_ = granularity;
  while (std::ssize(ranges_) < run_.size) {
    SHARDROUTE_TRY_VALUE(range, AddressRange::reserve(stream().gpu(), mostWindowBytes));
    ranges_.push_back(std::move(range));
  }
  return {};
}

Status Windows::reserve(const Founders &world, int64_t bytes) {
  if (bytes <= bytes_)
    return {};
  if (bytes > mostWindowBytes)
    return {StatusCode::OutOfMemory, concat("the program needs a window of ", bytes,
                                            " bytes, but the limit is ", mostWindowBytes)};
  // The GPUs may differ, and a piece has the same size on all.
  SHARDROUTE_TRY_VALUE(all, world.allGather(std::to_string(granularity_)));
  for (const std::string &theirs : all)
    granularity_ = std::lcm<int64_t, int64_t>(granularity_, std::stoll(theirs));
  const int64_t added = roundUp(bytes - bytes_, granularity_);
  const Status extended = world.agree(extend(world, added));
  bytes_ += extended.ok() ? added : 0;
  for (const std::unique_ptr<AddressRange> &range : ranges_)
    range->truncate(bytes_);
  return withContext(concat("a window of ", bytes, " bytes"), extended);
}

Status Windows::extend(const Founders &world, int64_t bytes) {
  SHARDROUTE_TRY_VALUE(mine, world.agree(createExportable(stream().gpu(), bytes)));
  SHARDROUTE_TRY_VALUE(post, world.agree(DescriptorPost::open()));
  SHARDROUTE_TRY_VALUE(addresses, world.allGather(post.address()));
  Status mapped;
  auto map = [&](int seat, const Descriptor &memory) {
    if (mapped.ok())
      mapped = withContext(
          concat("rank ", world.rank, " cannot map the memory of rank ", run_.start + seat),
          ranges_[seat]->append(memory, bytes));
  };
  const auto self = static_cast<int>(world.rank - run_.start);
  map(self, mine);
  const Timeout timeout = bytes_ == 0 ? probeTimeout : forSetUp(connection_.watchdog().timeout());
  const Status traded =
      post.trade(std::span(addresses).subspan(run_.start, run_.size), self, mine, timeout, map);
  return mapped.ok() && !traded.ok() ? Status(StatusCode::Unavailable, traded.message()) : mapped;
}

Status Windows::probe(const Founders &world, Device &device) {
  std::vector<int> ranks(run_.size);
  std::iota(ranks.begin(), ranks.end(), run_.start);
  const Mates mates = matesOf(ranks);
  // Those that go out, and then room for those that come in.
  std::vector<Note> notes(2 * ranks.size(), Note{-1, -1});
  for (int mate = 0; mate < mates.count; ++mate)
    notes[mate] = {world.rank, ranks[mate]};
  const auto bytes = static_cast<int64_t>(std::span(notes).size_bytes());

  SHARDROUTE_TRY_VALUE(buffer, world.agree(device.allocate(bytes)));
  device.fill({windowHeaderBytes, 1, 0}, mates.windows[mates.self]);
  SHARDROUTE_TRY(world.agree(device.upload(buffer.get(), notes.data(), bytes)));
  auto *outgoing = reinterpret_cast<Note *>(buffer.get());
  stream().enqueue("a barrier", [&](cudaStream_t handle) {
    return cuda::barrier(handle, mates, {"probing", 0, outgoing, outgoing + mates.count}, nullptr,
                         inNanoseconds(probeTimeout));
  });
  SHARDROUTE_TRY(device.download(notes.data(), buffer.get(), bytes));
  for (int mate = 0; mate < mates.count; ++mate)
    if (const Note &got = notes[mates.count + mate];
        got.begin != ranks[mate] || got.end != world.rank)
      return {StatusCode::Unavailable,
              concat("what rank ", ranks[mate], " wrote to the memory of rank ", world.rank,
                     " did not arrive")};
  return {};
}

Mates Windows::matesOf(std::span<const int> ranks) const {
  Mates mates{static_cast<int32_t>(ranks.size())};
  for (int mate = 0; mate < mates.count; ++mate) {
    mates.seats[mate] = static_cast<uint8_t>(ranks[mate] - run_.start);
    mates.windows[mate] = ranges_[mates.seats[mate]]->data();
    mates.self = ranks[mate] == connection_.rank() ? mate : mates.self;
  }
  return mates;
}

void Windows::barrier(const Mates &mates, const Rendezvous &rendezvous) {
  const Timeout deadline = forSetUp(connection_.watchdog().timeout()) + 1min;
  stream().enqueue("a barrier", [&](cudaStream_t handle) {
    return cuda::barrier(handle, mates, rendezvous, connection_.vitals(), inNanoseconds(deadline));
  });
  // The first launch of a later kernel may wait for this barrier, and hold up the launches of the
  // process's other threads meanwhile. So those must have enqueued their side.
  if (stream().takesWork() && connection_.processPeers().areSeveral() && !stream().isCapturing())
    communicator_.meetProcessPeers(rendezvous.name);
}

} // namespace shardroute::runtime::cuda
