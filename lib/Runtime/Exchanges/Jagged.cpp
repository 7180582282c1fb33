#include "shardroute/Runtime/Exchanges/Jagged.h"

#include "Exchanges/Flow.h"
#include "Exchanges/Visits.h"
#include "Kernels/Nodes/Scratch.h"
#include "shardroute/Runtime/Device/Trace.h"

namespace shardroute::runtime {
namespace {

struct JaggedLayout : PartOffsets {
  JaggedLayout(DLDeviceType device, const JaggedParams &params, int64_t perNode)
      : sentEnds(add(params.bags() * params.endBytes())),
        receivedEnds(add(params.ranks * params.ownBags() * params.endBytes())),
        sentBuckets(add(params.ranks * params.bucketPitch())),
        receivedBuckets(add(params.ownBags() > 0 ? params.ranks * params.bucketPitch() : 0)),
        kernels(add(scratchBytes(device, params))),
        notes(add(perNode > 1 ? 2 * cuda::notesBytes : 0)) {}

  int64_t sentEnds, receivedEnds, sentBuckets, receivedBuckets, kernels, notes;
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

/// With the ranks that are not `mates`, which may be an empty span.
void exchangeBags(Rank &rank, const JaggedParams &params, std::span<const int64_t> featureBounds,
                  Span mates, JaggedBuckets sent, JaggedBuckets received) {
  auto exchange = [&](const char *name, ElementType type, void *JaggedBuckets::*part) {
    for (std::span<Block> blocks : {rank.sendBlocks(), rank.receiveBlocks()})
      std::ranges::fill(blocks.subspan(mates.start, mates.size), Block{});
    rank.communicator().exchange({.name = name,
                                  .sendBuffer = static_cast<const std::byte *>(sent.*part),
                                  .sends = rank.sendBlocks(),
                                  .receiveBuffer = static_cast<std::byte *>(received.*part),
                                  .receives = rank.receiveBlocks(),
                                  .type = type});
  };
  const Flow bags = bagFlow(rank, params, featureBounds);
  describeBlocks(rank, bags, params.endBytes());
  exchange("jagged_lengths", indexType(params.endBytes()), &JaggedBuckets::ends);
  if (!rank.communicator().status().ok())
    return;
  const bool packs = rank.device().isHostReadable();
  describeBuckets(params, packs, bags.outgoing, sent.ends, rank.sendBlocks());
  describeBuckets(params, packs, bags.incoming, received.ends, rank.receiveBlocks());
  exchange("jagged_ids", params.weightBytes ? ElementType::I8 : indexType(params.idBytes),
           &JaggedBuckets::buckets);
}

void visitMates(Rank &rank, Visits &visits, const JaggedParams &params,
                std::span<const int64_t> featureBounds, Span node, JaggedBuckets sent,
                JaggedBuckets received, std::byte *notes) {
  constexpr const char *name = "jagged_all_to_all";
  PeerMemory &memory = **rank.communicator().peerMemory();
  const Mates mates = matesIn(rank, node.size);
  const std::span bounds = featureBounds.subspan(node.start, node.size + 1);
  const uint64_t signature = signatureOf({2, node.size, params.features, params.samples,
                                          params.capacity, params.idBytes, params.weightBytes});
  const Tally tally = visits.begin(rank, name, mates.count, /*continues=*/node.size < rank.size());
  std::byte *incoming = notes + cuda::notesBytes;
  rank.kernels().offerBags({params, node.start}, mates, bounds, sent, notes);
  memory.barrier(mates, {name, signature, notesAt(notes), notesAt(incoming)});
  rank.kernels().pullBags({params, node.start}, mates, bounds, incoming, received, tally);
  memory.barrier(mates, {name, signature});
}

} // namespace

int64_t jaggedScratchBytes(DLDeviceType device, const JaggedParams &params, int64_t perNode) {
  return JaggedLayout(device, params, perNode).bytes();
}

int64_t jaggedWindowBytes(const JaggedParams &params, int64_t perNode) {
  return cuda::JaggedWindow(params, perNode).bytes();
}

void jaggedAllToAll(Rank &rank, const JaggedParams &params, const int64_t *tables,
                    JaggedInputs inputs, JaggedOutputs outputs, std::byte *scratch, int64_t perNode,
                    Visits *visits) {
  Device &device = rank.device();
  const JaggedLayout layout(device.location().device_type, params, perNode);
  const JaggedBuckets sent{scratch + layout.sentEnds, scratch + layout.sentBuckets};
  const JaggedBuckets received{scratch + layout.receivedEnds, scratch + layout.receivedBuckets};
  const std::span featureBounds(tables, params.ranks + 1);
  {
    Trace::Span span("pack_bags");
    device.kernels().packBags(params, featureBounds, inputs, sent, rank.statusWord(),
                              scratch + layout.kernels);
  }
  const Span mates = perNode > 1 ? Span{rank.rank() - rank.rank() % perNode, perNode} : Span{0, 0};
  if (mates.size < rank.size())
    exchangeBags(rank, params, featureBounds, mates, sent, received);
  if (mates.size > 0)
    visitMates(rank, *visits, params, featureBounds, mates, sent, received, scratch + layout.notes);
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
