#include "Resharding/Stager.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

void append(std::vector<StridedCopy> &to, const std::vector<StridedCopy> &copies) {
  to.insert(to.end(), copies.begin(), copies.end());
}

} // namespace

void Stager::keep(const Part &input, const Target &target) {
  append(steps.keeps, copiesOf(intersect(input, target.part), elementBytes, input, 0, target.part,
                               target.offset));
}

Block Stager::send(const Part &piece, const Part &input) {
  if (std::optional<Block> block = inPlace(piece, input, 0))
    return *block;
  Shape key;
  for (const Spans &spans : piece.dims) {
    for (Span span : spans)
      key.insert(key.end(), {span.start, span.size});
    key.push_back(-1);
  }
  auto [entry, isNew] = packed.try_emplace(key);
  if (isNew) {
    entry->second = stage(piece);
    append(steps.packs, copiesOf(piece, elementBytes, input, 0, piece, entry->second.offset));
  }
  return entry->second;
}

Block Stager::receive(const Part &piece, std::span<const Target> targets) {
  auto meets = [&](const Target &target) { return intersect(piece, target.part).elements() > 0; };
  const auto first = std::ranges::find_if(targets, meets);
  // A piece that lies between two windows is sent all the same.
  if (first == targets.end())
    return piece.elements() > 0 ? stage(piece) : Block();
  if (std::none_of(first + 1, targets.end(), meets) && intersect(piece, first->part) == piece)
    if (std::optional<Block> block = inPlace(piece, first->part, first->offset))
      return *block;
  const Block block = stage(piece);
  for (const Target &target : targets)
    append(steps.unpacks, copiesOf(intersect(piece, target.part), elementBytes, piece, block.offset,
                                   target.part, target.offset));
  return block;
}

std::optional<Block> Stager::inPlace(const Part &piece, const Part &tensor, int64_t offset) const {
  const std::vector<StridedCopy> copies = copiesOf(piece, elementBytes, tensor, offset, piece, 0);
  if (copies.empty())
    return Block();
  if (copies.size() == 1 && copies[0].repeats.empty())
    return Block{copies[0].fromOffset, copies[0].runBytes};
  return std::nullopt;
}

Block Stager::stage(const Part &piece) {
  // The widest access of a GPU.
  constexpr int64_t alignment = 16;
  const Block block{(steps.scratchBytes + alignment - 1) / alignment * alignment,
                    piece.elements() * elementBytes, /*staged=*/true};
  steps.scratchBytes = block.offset + block.bytes;
  return block;
}

} // namespace shardroute::runtime
