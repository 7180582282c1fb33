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

/// Lines whose elements are neighbours. Each addition waits for the last of its line, so several
/// lines take turns.
template <typename Math, int Lines>
void sumContiguous(const CumsumParams params, const typename Math::Stored *input,
                   typename Math::Stored *sums) {
  typename Math::Wide totals[Lines]; // NOLINT(modernize-avoid-c-arrays): see Common/Cpu.h.
  for (auto &total : totals)
    total = static_cast<typename Math::Wide>(-0.0);
  const int64_t stride = params.reverse ? -1 : 1;
  for (int64_t left = params.extent, place = params.reverse ? left - 1 : 0; left > 0;
       --left, place += stride) {
    for (int line = 0; line < Lines; ++line) {
      totals[line] = Math::add(totals[line], Math::widen(input[line * params.extent + place]));
      sums[line * params.extent + place] = Math::narrow(totals[line]);
    }
  }
}

} // namespace

void cumsum(const CumsumParams &params, const void *input, void *sums, void * /*scratch*/) {
  if (params.extent == 0 || params.inner == 0)
    return;
  withNumber(params.type, /*widenF32=*/true, [&]<typename Math>(Math) {
    using Stored = typename Math::Stored;
    const int64_t pitch = params.extent * params.inner;
    for (int64_t outer = 0; outer < params.outer; ++outer) {
      const Stored *from = static_cast<const Stored *>(input) + outer * pitch;
      Stored *to = static_cast<Stored *>(sums) + outer * pitch;
      if (params.inner > 1) {
        for (int64_t column = 0; column < params.inner; column += tile)
          sumLines<Math>(params, std::min(tile, params.inner - column), from + column, to + column);
      } else if (outer + 1 < params.outer) {
        sumContiguous<Math, 2>(params, from, to);
        ++outer;
      } else {
        sumContiguous<Math, 1>(params, from, to);
      }
    }
  });
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
