// What a jagged exchange leaves after a fault. Its types and shapes are in the execution tests.

#include "shardroute/Runtime/Exchanges/Jagged.h"

#include "Runtime/Conformance/Backend.h"

#include <array>

namespace shardroute::runtime {
namespace {

using Ids = std::vector<int32_t>;

struct Bags {
  Ids bounds, ids;
};

/// Two ranks with two samples each. The first owns two features, and the second the third.
struct Batch {
  std::array<Bags, 2> brought = {
      {{{1, 2, 0, 1, 1, 0}, {5, 6, 7, 20, 40, -7}}, {{0, 1, 1, 0, 0, 2}, {8, 21, 41, 42, -7, -7}}}};
  int64_t capacity = 6;
  /// Without the filler.
  std::array<Bags, 2> wanted = {
      {{{0, 1, 3, 3, 4, 4, 5, 6, 6}, {5, 6, 7, 8, 1020, 1021}}, {{0, 1, 1, 1, 3}, {40, 41, 42}}}};
};

Status exchange(Rank &rank, const Batch &batch) {
  const Bags &brought = batch.brought[rank.rank()];
  Bags wanted = batch.wanted[rank.rank()];
  wanted.ids.resize(2 * batch.capacity, -1);
  const JaggedParams params{.ranks = 2,
                            .features = 3,
                            .ownFeatures = 2 - rank.rank(),
                            .samples = 2,
                            .extent = 6,
                            .capacity = batch.capacity,
                            .lengthBytes = 4,
                            .offsetBytes = 4,
                            .idBytes = 4,
                            .stacksRows = true,
                            .site = rank.positionSite("here")};
  const std::vector<int64_t> tables = {0, 2, 3, 0, 1000, 1030, 1530};
  Device &device = rank.device();
  DeviceArray<int32_t> lengths(device, brought.bounds), values(device, brought.ids);
  DeviceArray<int32_t> offsets(device, std::ssize(wanted.bounds), 99);
  DeviceArray<int32_t> ids(device, std::ssize(wanted.ids), 99);
  DeviceArray<int8_t> scratch(device, jaggedScratchBytes(device.location().device_type, params, 1),
                              -1);
  jaggedAllToAll(rank, params, tables.data(), {lengths.data(), values.data()},
                 {offsets.data(), ids.data()}, scratch.raw());
  Status outcome = rank.wait();
  EXPECT_EQ(offsets.read(), wanted.bounds);
  EXPECT_EQ(ids.read(), wanted.ids);
  return outcome;
}

void expectFault(const Batch &batch, StatusCode code, const char *message) {
  onRanks(2, [&](Rank &rank) {
    EXPECT_THAT(exchange(rank, batch), failsWith(code, message));
    EXPECT_THAT(exchange(rank, {}), isOk());
  });
}

TEST(Jagged, TakesTheBagsOfARankWithBadLengthsAsEmpty) {
  Batch batch;
  batch.wanted = {{{{0, 1, 3, 3, 3, 3, 4, 4, 4}, {5, 6, 7, 1020}}, {{0, 1, 1, 1, 1}, {40}}}};
  batch.brought[1].bounds[4] = -2;
  expectFault(batch, StatusCode::OutOfRange, "rank 1: here: a length is -2");
  batch.brought[1].bounds[4] = 3;
  expectFault(batch, StatusCode::OutOfRange, "rank 1: here: the lengths add up to 7");
}

TEST(Jagged, SendsTheFirstIdsOfABucketThatOverflows) {
  Batch batch{.capacity = 3};
  batch.wanted[0] = {{0, 1, 3, 3, 4, 4, 4, 5, 5}, {5, 6, 7, 8, 1021}};
  expectFault(batch, StatusCode::CapacityExceeded, "a capacity of 4 ids, but had 3");
}

TEST(Jagged, KeepsAnIdOutOfTheNextTable) {
  Batch batch;
  batch.brought[1].ids[0] = 1000;
  batch.wanted[0].ids[3] = -1;
  expectFault(batch, StatusCode::OutOfRange, "position 1000 is out of range for extent 1000");
}

} // namespace
} // namespace shardroute::runtime
