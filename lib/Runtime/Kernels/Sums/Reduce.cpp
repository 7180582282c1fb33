// Combining the ranks' terms of a reduction.

#include "Kernels/Common/Arithmetic.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

template <typename Math, typename Combine>
void reduceWith(const ReduceParams &params, const void *terms, void *result, Combine combine) {
  using Stored = typename Math::Stored;
  constexpr int64_t tile = 512;
  typename Math::Wide totals[tile]; // NOLINT(modernize-avoid-c-arrays): see Common/Cpu.h.
  for (int64_t begin = 0; begin < params.count; begin += tile) {
    const int64_t count = std::min(tile, params.count - begin);
    const Stored *term = static_cast<const Stored *>(terms) + begin;
    for (int64_t i = 0; i < count; ++i)
      totals[i] = Math::widen(term[i]);
    for (int64_t later = 1; later < params.terms; ++later)
      for (int64_t i = 0; i < count; ++i)
        totals[i] = combine(totals[i], Math::widen(term[later * params.count + i]));
    for (int64_t i = 0; i < count; ++i)
      static_cast<Stored *>(result)[begin + i] = Math::narrow(totals[i]);
  }
}

} // namespace

void reduce(const ReduceParams &params, const void *terms, void *result) {
  withNumber(params.type, /*widenF32=*/false, [&]<typename Math>(Math) {
    using Wide = typename Math::Wide;
    switch (params.reduction) {
    case Reduction::Sum:
      return reduceWith<Math>(params, terms, result,
                              [](Wide a, Wide b) { return Math::add(a, b); });
    case Reduction::Max:
      return reduceWith<Math>(params, terms, result, [](Wide a, Wide b) { return larger(a, b); });
    case Reduction::Min:
      return reduceWith<Math>(params, terms, result, [](Wide a, Wide b) { return smaller(a, b); });
    }
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
