// A piece has a few spans along each dimension, so it is a few boxes, each of them one copy.

#include "shardroute/Core/Resharding.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

/// Consecutive positions in both local tensors.
struct Stretch {
  int64_t from, to, size;
};

/// Spans that lie apart in the whole may follow one another in both local tensors.
std::vector<Stretch> stretchesOf(const Spans &piece, const Spans &from, const Spans &to) {
  std::vector<Stretch> stretches;
  for (Span span : piece) {
    const Stretch next{localPosition(from, span.start), localPosition(to, span.start), span.size};
    Stretch *last = stretches.empty() ? nullptr : &stretches.back();
    if (last && last->from + last->size == next.from && last->to + last->size == next.to)
      last->size += next.size;
    else
      stretches.push_back(next);
  }
  return stretches;
}

/// Does all of `copy` several times, with no more repeats than it must have.
void repeatAround(StridedCopy &copy, StridedCopy::Repeat outer) {
  if (outer.count == 1)
    return;
  if (copy.repeats.empty()) {
    if (outer.fromPitch == copy.runBytes && outer.toPitch == copy.runBytes) {
      copy.runBytes *= outer.count;
      return;
    }
  } else if (StridedCopy::Repeat &inner = copy.repeats.front();
             outer.fromPitch == inner.count * inner.fromPitch &&
             outer.toPitch == inner.count * inner.toPitch) {
    inner.count *= outer.count;
    return;
  }
  copy.repeats.insert(copy.repeats.begin(), outer);
}

} // namespace

int64_t localPosition(const Spans &spans, int64_t position) {
  int64_t local = 0;
  for (Span span : spans)
    local += std::clamp<int64_t>(position - span.start, 0, span.size);
  return local;
}

std::vector<StridedCopy> copiesOf(const Part &piece, int64_t elementBytes, const Part &from,
                                  int64_t fromOffset, const Part &to, int64_t toOffset) {
  if (piece.elements() == 0)
    return {};
  std::vector<StridedCopy> copies = {{fromOffset, toOffset, elementBytes}};
  int64_t fromPitch = elementBytes, toPitch = elementBytes;
  for (size_t dim = piece.dims.size(); dim-- > 0;) {
    std::vector<StridedCopy> grown;
    for (Stretch stretch : stretchesOf(piece.dims[dim], from.dims[dim], to.dims[dim])) {
      for (StridedCopy copy : copies) {
        copy.fromOffset += stretch.from * fromPitch;
        copy.toOffset += stretch.to * toPitch;
        repeatAround(copy, {stretch.size, fromPitch, toPitch});
        grown.push_back(std::move(copy));
      }
    }
    copies = std::move(grown);
    fromPitch *= extentOf(from.dims[dim]);
    toPitch *= extentOf(to.dims[dim]);
  }
  return copies;
}

} // namespace shardroute::runtime
