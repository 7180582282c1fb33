// Routing: from positions to the slots of their owners. Every loop here vectorizes.

#include "Kernels/Common/Cpu.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

/// Positions are routed in stretches that stay in the first-level cache while each owner sees them.
constexpr int64_t stretch = 1024;

/// `Position` is wide enough for the whole table. Narrow positions double the work per vector.
template <typename Index, typename Position, typename Slot>
class Router {
public:
  /// Below every valid position.
  static constexpr Position nowhere = std::numeric_limits<Position>::min();

  /// Loads a stretch, with `nowhere` for ignored and invalid positions.
  void load(const RouteParams params, const Index *index, int64_t entries, RouteFaults &faults) {
    count = entries;
    extent = static_cast<Position>(params.extent);
    int32_t invalid = 0, negative = 0;
    for (int64_t entry = 0; entry < entries; ++entry) {
      int64_t position = index[entry];
      bool asked = !params.hasIgnore | (position != params.ignore);
      bool valid = (position >= -params.extent) & (position < params.extent);
      invalid |= asked & !valid;
      negative |= asked & (position < 0);
      positions[entry] = (asked & valid) ? static_cast<Position>(position) : nowhere;
    }
    if (invalid || (negative && !faults.plain.found))
      recordFaults(params, index, entries, faults);
  }

  /// Writes the requests to the owner of [begin, end), and marks them in `owners` unless null.
  void request(int64_t begin, int64_t end, Slot *requests, int32_t *owners, int32_t owner,
               int32_t ownerCount) const {
    using Unsigned = std::make_unsigned_t<Position>;
    const auto rows = static_cast<Unsigned>(end - begin);
    const auto first = static_cast<Unsigned>(begin), wrapBy = static_cast<Unsigned>(extent);
    const int64_t entries = count;
    for (int64_t entry = 0; entry < entries; ++entry) {
      Position position = positions[entry];
      Unsigned row = static_cast<Unsigned>(position) + (position < 0 ? wrapBy : 0) - first;
      auto slot = static_cast<Position>(row - (position < 0 ? rows : 0));
      bool owned = (row < rows) & (position != nowhere);
      requests[entry] = owned ? static_cast<Slot>(slot) : std::numeric_limits<Slot>::min();
    }
    for (int64_t entry = 0; owners && entry < entries; ++entry) {
      int32_t slot = requests[entry] < 0 ? owner - ownerCount : owner;
      owners[entry] = requests[entry] == std::numeric_limits<Slot>::min() ? owners[entry] : slot;
    }
  }

private:
  int64_t count = 0;
  Position extent = 0;
  Position positions[stretch]; // NOLINT(modernize-avoid-c-arrays): see Common/Cpu.h.
};

template <typename Index, typename Position, typename Slot>
void routeAll(const RouteParams &params, const int64_t *bounds, int32_t ownerCount,
              const Index *index, Slot *requests, int32_t *owners, RouteFaults &faults) {
  Router<Index, Position, Slot> router;
  for (int64_t begin = 0; begin < params.count; begin += stretch) {
    int64_t count = std::min(stretch, params.count - begin);
    router.load(params, index + begin, count, faults);
    for (int64_t entry = 0; owners && entry < count; ++entry)
      owners[begin + entry] = std::numeric_limits<int32_t>::min();
    for (int32_t owner = 0; owner < ownerCount; ++owner)
      router.request(bounds[owner], bounds[owner + 1], requests + owner * params.count + begin,
                     owners ? owners + begin : nullptr, owner, ownerCount);
  }
}

} // namespace

void route(const RouteParams &params, std::span<const int64_t> bounds, const void *index,
           void *requests, int32_t *owners, RouteFaults *faults) {
  *faults = {};
  int64_t positionBytes = params.extent <= std::numeric_limits<int32_t>::max() ? 4 : 8;
  withInteger(params.indexBytes, [&]<typename Index>(Index) {
    withInteger(positionBytes, [&]<typename Position>(Position) {
      withInteger(params.slotBytes, [&]<typename Slot>(Slot) {
        routeAll<Index, Position, Slot>(
            params, bounds.data(), static_cast<int32_t>(bounds.size() - 1),
            static_cast<const Index *>(index), static_cast<Slot *>(requests), owners, *faults);
      });
    });
  });
}

void check(const CheckParams &params, const RouteFaults *faults, Fault *status) {
  const RouteFaults::First first = params.wrap ? faults->wrapped : faults->plain;
  recordCheck(params.site, first.found, {.position = first.position, .extent = params.extent},
              status);
}

void checkCapacity(const CapacityParams &params, const int64_t *needed, int64_t *peak,
                   Fault *status) {
  *peak = std::max(*peak, *needed);
  const Fault fault{.position = *needed, .extent = params.capacity, .positions = params.positions};
  recordCheck(params.site, *needed > params.capacity, fault, status);
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
