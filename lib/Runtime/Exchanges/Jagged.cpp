#include "shardroute/Runtime/Exchanges/Jagged.h"

#include "Exchanges/Flow.h"
#include "shardroute/Runtime/Device/Trace.h"

namespace shardroute::runtime {
namespace {

struct JaggedLayout : PartOffsets {
  JaggedLayout(DLDeviceType device, const JaggedParams &params)
      : sentEnds(add(params.bags() * params.endBytes())),
        receivedEnds(add(params.ranks * params.ownBags() * params.endBytes())),
        sentBuckets(add(params.ranks * params.bucketPitch())),
        receivedBuckets(add(params.ownBags() > 0 ? params.ranks * params.bucketPitch() : 0)),
        kernels(add(scratchBytes(device, params))) {}

  int64_t sentEnds, receivedEnds, sentBuckets, receivedBuckets, kernels;
};

/// The bags that go to each owner, and that come from each rank.
Flow bagFlow(Rank &rank, const JaggedParams &params, std::span<const int64_t> featureBounds) {
  const std::span<int64_t> outgoing = rank.spareBounds(0), incoming = rank.spareBounds(1);
  for (int peer = 0; peer <= rank.size(); ++peer) {
    outgoing[peer] = featureBounds[peer] * params.samples;
    incoming[peer] = peer * params.ownBags();
  }
  return {outgoing, incoming};
}

/// Where the host can read the ends, the last of each bucket says how much of it need travel.
void describeBuckets(const JaggedParams &params, bool packs, std::span<const int64_t> bagBounds,
                     const void *ends, std::span<Block> blocks) {
  for (int64_t peer = 0; peer < params.ranks; ++peer) {
    blocks[peer] = {};
    if (bagBounds[peer] == bagBounds[peer + 1])
      continue;
    const int64_t last = bagBounds[peer + 1] - 1;
    const int64_t places = !packs                   ? params.capacity
                           : params.endBytes() == 4 ? static_cast<const int32_t *>(ends)[last]
                                                    : static_cast<const int64_t *>(ends)[last];
    blocks[peer] = {peer * params.bucketPitch(), params.bucketBytes(places)};
  }
}

} // namespace

int64_t jaggedScratchBytes(DLDeviceType device, const JaggedParams &params) {
  return JaggedLayout(device, params).bytes();
}

void jaggedAllToAll(Rank &rank, const JaggedParams &params, const int64_t *tables,
                    JaggedInputs inputs, JaggedOutputs outputs, std::byte *scratch) {
  Device &device = rank.device();
  const JaggedLayout layout(device.location().device_type, params);
  const JaggedBuckets sent{scratch + layout.sentEnds, scratch + layout.sentBuckets};
  const JaggedBuckets received{scratch + layout.receivedEnds, scratch + layout.receivedBuckets};
  const std::span featureBounds(tables, params.ranks + 1);
  {
    Trace::Span span("pack_bags");
    device.kernels().packBags(params, featureBounds, inputs, sent, rank.statusWord(),
                              scratch + layout.kernels);
  }

  const Flow bags = bagFlow(rank, params, featureBounds);
  exchangeAlong(rank, "jagged_lengths", bags, params.endBytes(), indexType(params.endBytes()),
                sent.ends, received.ends);
  if (!rank.communicator().status().ok())
    return;
  const bool packs = device.isHostReadable();
  describeBuckets(params, packs, bags.outgoing, sent.ends, rank.sendBlocks());
  describeBuckets(params, packs, bags.incoming, received.ends, rank.receiveBlocks());
  rank.communicator().exchange(
      {.name = "jagged_ids",
       .sendBuffer = scratch + layout.sentBuckets,
       .sends = rank.sendBlocks(),
       .receiveBuffer = scratch + layout.receivedBuckets,
       .receives = rank.receiveBlocks(),
       .type = params.weightBytes ? ElementType::I8 : indexType(params.idBytes)});
  if (!rank.communicator().status().ok())
    return;

  std::span<const int64_t> rowBounds;
  if (params.stacksRows)
    rowBounds = std::span(tables + featureBounds.size() + featureBounds[rank.rank()],
                          params.ownFeatures + 1);
  Trace::Span span("regroup_bags");
  device.kernels().regroupBags(params, rowBounds, received, outputs, rank.statusWord(),
                               scratch + layout.kernels);
}

} // namespace shardroute::runtime
