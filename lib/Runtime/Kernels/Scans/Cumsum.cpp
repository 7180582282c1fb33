#include "Kernels/Common/Arithmetic.h"

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {
namespace {

constexpr int64_t tile = 256;

/// Sums `columns` neighbouring lines at once, which lets the loop over them vectorize.
template <typename Math>
void sumLines(const CumsumParams params, int64_t columns, const typename Math::Stored *input,
              typename Math::Stored *sums) {
  typename Math::Wide totals[tile]; // NOLINT(modernize-avoid-c-arrays): see Common/Cpu.h.
  for (int64_t column = 0; column < columns; ++column)
    totals[column] = static_cast<typename Math::Wide>(-0.0);
  for (int64_t step = 0; step < params.extent; ++step) {
    const int64_t row = (params.reverse ? params.extent - 1 - step : step) * params.inner;
    for (int64_t column = 0; column < columns; ++column) {
      totals[column] = Math::add(totals[column], Math::widen(input[row + column]));
      sums[row + column] = Math::narrow(totals[column]);
    }
  }
}

} // namespace

void cumsum(const CumsumParams &params, const void *input, void *sums) {
  if (params.extent == 0 || params.inner == 0)
    return;
  withNumber(params.type, /*widenF32=*/true, [&]<typename Math>(Math) {
    using Stored = typename Math::Stored;
    for (int64_t outer = 0; outer < params.outer; ++outer)
      for (int64_t column = 0; column < params.inner; column += tile) {
        const int64_t first = outer * params.extent * params.inner + column;
        sumLines<Math>(params, std::min(tile, params.inner - column),
                       static_cast<const Stored *>(input) + first,
                       static_cast<Stored *>(sums) + first);
      }
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
