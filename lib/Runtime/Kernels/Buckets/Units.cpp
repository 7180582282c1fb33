// Arranging what a bucketed add sums at home, and what it sends.

#include "Kernels/Common/Cpu.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {

void split(const SplitParams &params, const void *places, void *own, void *remote) {
  withInteger(params.slotBytes, [&]<typename Slot>(Slot) {
    constexpr Slot filler = std::numeric_limits<Slot>::min();
    const int64_t things = params.rows + params.room, count = params.count;
    const SlotDecoder<Slot> asRow(things, params.wrap, 0, params.room);
    const SlotDecoder<Slot> asRequest(things, params.wrap, params.rows, 0);
    for (int64_t i = 0; i < count; ++i) {
      const Slot place = static_cast<const Slot *>(places)[i];
      const auto row = asRow.row(place), request = asRequest.row(place);
      static_cast<Slot *>(own)[i] = asRow.exists(row) ? static_cast<Slot>(row) : filler;
      static_cast<Slot *>(remote)[i] =
          asRequest.exists(request) ? static_cast<Slot>(request) : filler;
    }
  });
}

void expand(const ExpandParams &params, std::span<const int64_t> bounds,
            std::span<const int64_t> /*roomBounds*/, const void *requests, ExpandOutputs outputs,
            void * /*scratch*/) {
  const auto buckets = static_cast<int64_t>(bounds.size()) - 1;
  withInteger(params.slotBytes, [&]<typename Slot>(Slot) {
    auto *units = static_cast<Slot *>(outputs.units), *terms = static_cast<Slot *>(outputs.terms);
    Slot unit = 0;
    for (int64_t bucket = 0; bucket < buckets; ++bucket) {
      outputs.packedBounds[bucket] = unit;
      for (int64_t k = bounds[bucket], end = bounds[bucket + 1]; k < end; ++k) {
        const Slot request = static_cast<const Slot *>(requests)[k];
        const Slot last = unit + ((request < 0) & (params.widens != 0));
        if (units) {
          units[k] = request < 0 ? ~unit : unit;
        } else {
          terms[last] = std::numeric_limits<Slot>::min();
          terms[unit] = request;
        }
        unit = last + 1;
      }
    }
    outputs.packedBounds[buckets] = unit;
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
