// How parts lie within a buffer.
#pragma once

#include <cstdint>

namespace shardroute::runtime {

/// Every allocation, and every buffer within a workspace, starts at a multiple of this.
inline constexpr int64_t bufferAlignment = 256;

constexpr int64_t alignBuffer(int64_t bytes) {
  return (bytes + bufferAlignment - 1) / bufferAlignment * bufferAlignment;
}

/// A range of bytes within a buffer.
struct Block {
  int64_t offset = 0;
  int64_t bytes = 0;
  /// It lies in the exchange's `staging` instead.
  bool staged = false;

  bool operator==(const Block &) const = default;
};

/// Hands out the byte offsets of aligned parts within one buffer. A layout derives from this, so
/// that one object gives both the offsets and the size.
class PartOffsets {
public:
  int64_t add(int64_t partBytes);
  /// For the last part, whose end need not be aligned.
  int64_t addLast(int64_t partBytes);
  int64_t bytes() const { return bytes_; }

private:
  int64_t bytes_ = 0;
};

} // namespace shardroute::runtime
