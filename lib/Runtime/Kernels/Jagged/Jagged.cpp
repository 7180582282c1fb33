// These mostly copy.

#include "Kernels/Common/Cpu.h"

#include <optional>

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

void store(void *array, int64_t bytes, int64_t i, int64_t value) {
  if (bytes == 4)
    static_cast<int32_t *>(array)[i] = static_cast<int32_t>(value);
  else
    static_cast<int64_t *>(array)[i] = value;
}

// An empty tensor may be null, which memcpy and memset do not allow.

void copyItems(void *to, int64_t toItem, const void *from, int64_t fromItem, int64_t count,
               int64_t bytes) {
  if (count * bytes > 0)
    std::memcpy(static_cast<std::byte *>(to) + toItem * bytes,
                static_cast<const std::byte *>(from) + fromItem * bytes, count * bytes);
}

void fillItems(void *to, int64_t begin, int64_t end, int64_t bytes, int byte) {
  if ((end - begin) * bytes > 0)
    std::memset(static_cast<std::byte *>(to) + begin * bytes, byte, (end - begin) * bytes);
}

std::optional<Fault> findBadLengths(const JaggedParams &params, const void *lengths) {
  int64_t total = 0;
  for (int64_t bag = 0; bag < params.bags(); ++bag) {
    const int64_t length = loadInteger(lengths, params.lengthBytes, bag);
    if (length < 0 || length > params.extent)
      return Fault{.position = length, .extent = params.extent, .kind = FaultKind::Length};
    total += length;
  }
  if (total > params.extent)
    return Fault{.position = total, .extent = params.extent, .kind = FaultKind::TotalLength};
  return std::nullopt;
}

/// Adds `first` to each id below `rows`, and makes any other -1. Gives the first such other.
template <typename Id>
std::optional<int64_t> stackIds(std::span<const Id> ids, int64_t first, int64_t rows, Id *stacked) {
  auto isBad = [=](Id id) { return static_cast<uint64_t>(id) >= static_cast<uint64_t>(rows); };
  bool anyBad = false;
  for (Id id : ids) {
    anyBad |= isBad(id);
    *stacked++ = isBad(id) ? -1 : static_cast<Id>(id + first);
  }
  return anyBad ? std::optional<int64_t>(*std::ranges::find_if(ids, isBad)) : std::nullopt;
}

} // namespace

void packBags(const JaggedParams &given, std::span<const int64_t> featureBounds,
              JaggedInputs inputs, JaggedBuckets outgoing, Fault *status, void * /*scratch*/) {
  // A copy, which the stores below cannot alias.
  const JaggedParams params = given;
  const std::optional<Fault> badLengths = findBadLengths(params, inputs.lengths);
  recordCheck(params.site, badLengths.has_value(), badLengths.value_or(Fault{}), status);
  int64_t fullest = 0;
  for (int64_t owner = 0, first = 0; owner < params.ranks; ++owner) {
    int64_t needed = 0;
    for (int64_t bag = featureBounds[owner] * params.samples,
                 end = featureBounds[owner + 1] * params.samples;
         bag < end; ++bag) {
      needed += badLengths ? 0 : loadInteger(inputs.lengths, params.lengthBytes, bag);
      store(outgoing.ends, params.endBytes(), bag, std::min(needed, params.capacity));
    }
    const int64_t count = std::min(needed, params.capacity);
    std::byte *bucket = static_cast<std::byte *>(outgoing.buckets) + owner * params.bucketPitch();
    copyItems(bucket, 0, inputs.ids, first, count, params.idBytes);
    copyItems(bucket + params.weightsStart(count), 0, inputs.weights, first, count,
              params.weightBytes);
    first += needed;
    fullest = std::max(fullest, needed);
  }
  const Fault overflow{0, 0, fullest, params.capacity, params.extent, FaultKind::IdOverflow};
  recordCheck(params.site, fullest > params.capacity, overflow, status);
}

void regroupBags(const JaggedParams &given, std::span<const int64_t> rowBounds,
                 JaggedBuckets incoming, JaggedOutputs outputs, Fault *status, void * /*scratch*/) {
  const JaggedParams params = given;
  std::optional<Fault> badId;
  int64_t filled = 0, written = 0;
  store(outputs.offsets, params.offsetBytes, written++, 0);
  for (int64_t feature = 0; params.samples > 0 && feature < params.ownFeatures; ++feature) {
    for (int64_t sender = 0; sender < params.ranks; ++sender) {
      auto endOf = [&](int64_t bag) {
        return loadInteger(incoming.ends, params.endBytes(), sender * params.ownBags() + bag);
      };
      const int64_t firstBag = feature * params.samples, endBag = firstBag + params.samples;
      const int64_t begin = feature ? endOf(firstBag - 1) : 0, count = endOf(endBag - 1) - begin;
      for (int64_t bag = firstBag; bag < endBag; ++bag)
        store(outputs.offsets, params.offsetBytes, written++, filled + endOf(bag) - begin);

      const auto *bucket =
          static_cast<const std::byte *>(incoming.buckets) + sender * params.bucketPitch();
      auto stack = [&]<typename Id>(Id) {
        const int64_t rows = rowBounds[feature + 1] - rowBounds[feature];
        const std::optional<int64_t> bad = stackIds<Id>(
            std::span(reinterpret_cast<const Id *>(bucket) + begin, count),
            rowBounds[feature] - rowBounds[0], rows, static_cast<Id *>(outputs.ids) + filled);
        if (bad && !badId)
          badId = Fault{.position = *bad, .extent = rows};
      };
      if (!params.stacksRows)
        copyItems(outputs.ids, filled, bucket, begin, count, params.idBytes);
      else if (params.idBytes == 4)
        stack(int32_t{});
      else
        stack(int64_t{});
      copyItems(outputs.weights, filled, bucket + params.weightsStart(endOf(params.ownBags() - 1)),
                begin, count, params.weightBytes);
      filled += count;
    }
  }
  fillItems(outputs.ids, filled, params.ranks * params.capacity, params.idBytes, 0xff);
  fillItems(outputs.weights, filled, params.ranks * params.capacity, params.weightBytes, 0);
  recordCheck(params.site, badId.has_value(), badId.value_or(Fault{}), status);
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
