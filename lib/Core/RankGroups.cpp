#include "shardroute/Core/Layout.h"

#include <algorithm>

namespace shardroute {

RankGroups::RankGroups(Shape mesh, Shape axes) : mesh_(std::move(mesh)), axes_(std::move(axes)) {
  for (int64_t axis = 0; axis < std::ssize(mesh_); ++axis) {
    strides_.push_back(product(std::span(mesh_).subspan(axis + 1)));
    if (std::ranges::find(axes_, axis) == axes_.end())
      others_.push_back(axis);
    else
      size_ *= mesh_[axis];
  }
}

int64_t RankGroups::along(const Shape &axes, int64_t rank) const {
  int64_t number = 0;
  for (int64_t axis : axes)
    number = number * mesh_[axis] + rank / strides_[axis] % mesh_[axis];
  return number;
}

int64_t RankGroups::rankAt(int64_t group, int64_t member) const {
  auto offset = [&](const Shape &axes, int64_t number) {
    int64_t rank = 0;
    for (size_t place = axes.size(); place-- > 0; number /= mesh_[axes[place]])
      rank += number % mesh_[axes[place]] * strides_[axes[place]];
    return rank;
  };
  return offset(others_, group) + offset(axes_, member);
}

Shape radicesOf(int64_t ranks) {
  constexpr int64_t mostInOneRound = 16, wanted = 8;
  Shape radices;
  for (int64_t left = ranks > mostInOneRound ? ranks : 1; left > 1; left /= radices.front()) {
    int64_t radix = wanted;
    while (left % radix != 0)
      --radix;
    // No small factor is left, so this takes the least one.
    if (radix == 1)
      for (radix = wanted; left % radix != 0;)
        ++radix;
    radices.insert(radices.begin(), radix);
  }
  return radices.size() > 1 ? radices : Shape();
}

} // namespace shardroute
