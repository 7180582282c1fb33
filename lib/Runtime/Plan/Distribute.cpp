// `distribute` and `assemble` reshard from and to the sharding that has a root on every axis.
// The root puts hashed dimensions into their dealt order first, or back from it afterwards.

#include "Exchanges/Reshard.h"
#include "Plan/TensorChecks.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Plan/Program.h"

namespace shardroute {
namespace runtime {
namespace {

/// One call of either, on one rank.
class Carriage {
public:
  Carriage(Rank &rank, const RankProgram &program, bool distributes, size_t number, int root)
      : rank(rank), distributes(distributes), name(distributes ? "distribute" : "assemble"),
        role(distributes ? "argument" : "result"),
        infos(distributes ? program.arguments : program.results),
        layouts(distributes ? program.argumentLayouts : program.resultLayouts), number(number),
        root(root) {}

  Status run(const DLTensor &whole, const DLTensor &part) {
    SHARDROUTE_TRY(agreeOnRequest());
    SHARDROUTE_TRY(withContext(name, rank.agree(name, prepare(whole, part))));
    std::byte *wholeData = rank.rank() == root ? dataOf(whole) : nullptr;
    std::byte *partData = infos[number].present ? dataOf(part) : nullptr;
    return rank.communicator().setUp([&] {
      if (distributes)
        reshard->run(name, {permuted(wholeData, copies[permutations.size() % 2].get()), partData,
                            scratch.get()});
      else
        assembleInto(wholeData, partData);
      // Peers cannot see that this rank's device has failed, and would wait for it.
      rank.communicator().abort(rank.device().status());
      return rank.communicator().drain();
    });
  }

private:
  /// The root's `take` of a hashed dimension.
  struct Permutation {
    RowsParams params;
    Buffer slots;
  };

  /// Applies all, through the two copies in turn, and gives where the last has written. That is
  /// `end`, unless there are none.
  const std::byte *permuted(const std::byte *from, std::byte *end) {
    for (size_t step = 0; step < permutations.size(); ++step) {
      std::byte *to = step + 1 == permutations.size() ? end : copies[(step + 1) % 2].get();
      rank.kernels().take(permutations[step].params, from, permutations[step].slots.get(), to);
      from = to;
    }
    return from;
  }

  void assembleInto(std::byte *whole, const std::byte *part) {
    reshard->run(name, {part, permutations.empty() ? whole : copies[0].get(), scratch.get()});
    permuted(copies[0].get(), whole);
  }

  /// For each position that the root wants, where it has that.
  Shape slotsAlong(int64_t dim) const {
    Shape slots(layout()->shape()[dim]);
    for (int64_t holder = 0; holder < layout()->ranks(); ++holder) {
      if (!layout()->isFirstHolder(holder))
        continue;
      const Shape positions = layout()->positions(holder, dim);
      const Part part = layout()->part(holder);
      auto position = positions.begin();
      for (Span span : part.dims[dim])
        for (int64_t dealt = span.start; dealt < span.end(); ++dealt, ++position)
          slots[distributes ? dealt : *position] = distributes ? *position : dealt;
    }
    return slots;
  }

  Status preparePermutations(ElementType type) {
    const std::span shape(layout()->shape());
    constexpr int64_t slotBytes = sizeof(int64_t);
    for (int64_t dim = 0; dim < std::ssize(shape) && product(shape) > 0; ++dim) {
      if (!layout()->sharding().hashes(dim))
        continue;
      SHARDROUTE_TRY_VALUE(slots, rank.device().allocate(shape[dim] * slotBytes));
      SHARDROUTE_TRY(
          rank.device().upload(slots.get(), slotsAlong(dim).data(), shape[dim] * slotBytes));
      const int64_t rowBytes = product(shape.subspan(dim + 1)) * byteWidth(type);
      permutations.push_back(
          {{product(shape.first(dim)), shape[dim], shape[dim], rowBytes, slotBytes},
           std::move(slots)});
    }
    for (size_t step = 0; step < std::min<size_t>(permutations.size(), 2); ++step) {
      SHARDROUTE_TRY_VALUE(copy, rank.device().allocate(product(shape) * byteWidth(type)));
      copies[(step + distributes) % 2] = std::move(copy);
    }
    return {};
  }

  const Layout *layout() const {
    return number < layouts.size() && layouts[number] ? &*layouts[number] : nullptr;
  }

  Status agreeOnRequest() {
    std::string request = concat(role, " ", number);
    if (layout())
      request +=
          concat(" (", toString(infos[number].dtype), listToString(layout()->shape()), " as ",
                 toString(layout()->sharding()), " on ", listToString(layout()->mesh()), ")");
    request += concat(" with root ", root);
    SHARDROUTE_TRY_VALUE(all, rank.allGather(name, request));
    for (size_t peer = 1; peer < all.size(); ++peer)
      if (all[peer] != all[0])
        return invalidArgument(name, ": rank 0 asks for ", all[0], ", but rank ", peer,
                               " asks for ", all[peer]);
    return {};
  }

  Status verify(const DLTensor &whole, const DLTensor &part) const {
    if (number >= infos.size())
      return invalidArgument("asked for ", role, " ", number, ", but the program has ",
                             counted(infos.size(), role));
    if (!layout())
      return invalidArgument(role, " ", number, " has no placement, but needs one; in a per-rank ",
                             "function, give it shard.sharding and shard.whole_shape");
    if (root < 0 || root >= rank.size())
      return invalidArgument("got root ", root, ", but the world has ranks from 0 to ",
                             rank.size() - 1);
    const TensorInfo &info = infos[number];
    const TensorInfo wholeInfo{info.dtype, info.wholeShape, {}, {}, rank.rank() == root};
    const DLDevice device = rank.device().location();
    SHARDROUTE_TRY(checkTensor(concat("the part of ", role).c_str(), number, part, info, device));
    SHARDROUTE_TRY(
        checkTensor(concat("the whole of ", role).c_str(), number, whole, wholeInfo, device));
    if (info.present && wholeInfo.present &&
        overlap(dataOf(whole), byteSize(wholeInfo), dataOf(part), byteSize(info)))
      return invalidArgument(
          "the whole tensor and the part overlap, but each needs its own memory");
    return {};
  }

  Status prepare(const DLTensor &whole, const DLTensor &part) {
    SHARDROUTE_TRY(verify(whole, part));
    Resharding resharding{layout()->mesh(),
                          layout()->shape(),
                          *fromDLPack(infos[number].dtype),
                          {},
                          layout()->sharding()};
    for (int64_t coordinate : layout()->coordinates(root))
      resharding.from.placements.push_back(Placement::onRoot(coordinate));
    if (!distributes)
      std::swap(resharding.from, resharding.to);
    reshard.emplace(rank, resharding);
    SHARDROUTE_TRY_VALUE(memory, rank.device().allocate(reshard->scratchBytes()));
    scratch = std::move(memory);
    return rank.rank() == root ? preparePermutations(resharding.type) : Status();
  }

  Rank &rank;
  bool distributes;
  const char *name, *role;
  const std::vector<TensorInfo> &infos;
  const std::vector<std::optional<Layout>> &layouts;
  size_t number;
  int root;
  std::optional<Reshard> reshard;
  Buffer scratch;
  std::vector<Permutation> permutations;
  std::array<Buffer, 2> copies;
};

} // namespace
} // namespace runtime

Status Executable::distribute(size_t argument, int root, const DLTensor &whole,
                              const DLTensor &part) const {
  return runtime::Carriage(*world_.impl(), *program_, /*distributes=*/true, argument, root)
      .run(whole, part);
}

Status Executable::assemble(size_t result, int root, const DLTensor &part,
                            const DLTensor &whole) const {
  return runtime::Carriage(*world_.impl(), *program_, /*distributes=*/false, result, root)
      .run(whole, part);
}

} // namespace shardroute
