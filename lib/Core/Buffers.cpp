#include "shardroute/Core/Buffers.h"

#include <utility>

namespace shardroute::runtime {

int64_t PartOffsets::add(int64_t partBytes) { return addLast(alignBuffer(partBytes)); }

int64_t PartOffsets::addLast(int64_t partBytes) {
  return std::exchange(bytes_, bytes_ + partBytes);
}

} // namespace shardroute::runtime
