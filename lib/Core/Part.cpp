#include "shardroute/Core/Layout.h"

#include <algorithm>
#include <numeric>

namespace shardroute {

void appendSpan(Spans &spans, Span span) {
  if (span.size <= 0)
    return;
  if (!spans.empty() && spans.back().end() == span.start)
    spans.back().size += span.size;
  else
    spans.push_back(span);
}

int64_t extentOf(const Spans &spans) {
  return std::accumulate(spans.begin(), spans.end(), int64_t{0},
                         [](int64_t sum, Span span) { return sum + span.size; });
}

Part Part::whole(std::span<const int64_t> shape) {
  Part part{std::vector<Spans>(shape.size())};
  for (size_t dim = 0; dim < shape.size(); ++dim)
    appendSpan(part.dims[dim], {0, shape[dim]});
  return part;
}

Shape Part::shape() const {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), extentOf);
  return shape;
}

Part intersect(const Part &a, const Part &b) {
  Part both{std::vector<Spans>(a.dims.size()), a.present && b.present};
  for (size_t dim = 0; dim < a.dims.size(); ++dim) {
    const Spans &others = b.dims[dim];
    for (Span one : a.dims[dim]) {
      for (auto other = std::ranges::upper_bound(others, one.start, {}, &Span::end);
           other != others.end() && other->start < one.end(); ++other) {
        const int64_t start = std::max(one.start, other->start);
        appendSpan(both.dims[dim], {start, std::min(one.end(), other->end()) - start});
      }
    }
  }
  return both;
}

} // namespace shardroute
