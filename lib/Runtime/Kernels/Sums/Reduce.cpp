// Combining the ranks' terms of a reduction.

#include "Kernels/Common/Arithmetic.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

template <typename Math, typename Term, typename Combine>
void reduceTerms(const ReduceParams &params, const Term *terms, void *result, Combine combine) {
  using Wide = typename Math::Wide;
  auto widened = [](Term term) -> Wide {
    if constexpr (std::is_same_v<Term, Wide>)
      return term;
    else
      return Math::widen(term);
  };
  constexpr int64_t tile = 512;
  Wide totals[tile]; // NOLINT(modernize-avoid-c-arrays): see Common/Cpu.h.
  for (int64_t begin = 0; begin < params.count; begin += tile) {
    const int64_t count = std::min(tile, params.count - begin);
    const Term *term = terms + begin;
    for (int64_t i = 0; i < count; ++i)
      totals[i] = widened(term[i]);
    for (int64_t later = 1; later < params.terms; ++later)
      for (int64_t i = 0; i < count; ++i)
        totals[i] = combine(totals[i], widened(term[later * params.count + i]));
    if (params.wideResult)
      std::memcpy(static_cast<Wide *>(result) + begin, totals, count * sizeof(Wide));
    else
      for (int64_t i = 0; i < count; ++i)
        static_cast<typename Math::Stored *>(result)[begin + i] = Math::narrow(totals[i]);
  }
}

template <typename Math, typename Combine>
void reduceWith(const ReduceParams &params, const void *terms, void *result, Combine combine) {
  if (params.wideTerms)
    reduceTerms<Math>(params, static_cast<const typename Math::Wide *>(terms), result, combine);
  else
    reduceTerms<Math>(params, static_cast<const typename Math::Stored *>(terms), result, combine);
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
