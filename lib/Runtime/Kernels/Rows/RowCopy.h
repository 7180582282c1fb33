// The ways to copy a row, and the choice between them.
#pragma once

#include "Kernels/Common/Cpu.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace shardroute::runtime::cpu::SHARDROUTE_ISA {

/// Outputs of this size would push the table out of the cache, and be gone before they are read.
inline constexpr int64_t streamingBytes = int64_t{16} << 20;

/// A row whose size is known here becomes a few moves instead of a call.
template <int64_t Bytes>
struct FixedRow {
  static constexpr bool prefetches = Bytes >= 32;
  static constexpr int64_t size(int64_t /*bytes*/) { return Bytes; }
  static void copy(std::byte *to, const std::byte *from, int64_t /*bytes*/) {
    std::memcpy(to, from, Bytes);
  }
};

struct AnyRow {
  static constexpr bool prefetches = true;
  static int64_t size(int64_t bytes) { return bytes; }
  static void copy(std::byte *to, const std::byte *from, int64_t bytes) {
    std::memcpy(to, from, bytes);
  }
};

/// Writes whole cache lines past the cache, which saves reading them first.
struct StreamedRow : AnyRow {
  /// Whether it pays, and is possible, for an output of rows that starts at `to`.
  static bool suits(const void *to, int64_t rowBytes, int64_t totalBytes) {
    return totalBytes >= streamingBytes &&
           (reinterpret_cast<uintptr_t>(to) | rowBytes) % cacheLineBytes == 0;
  }

#if defined(__x86_64__)
  static void copy(std::byte *to, const std::byte *from, int64_t bytes) {
#if defined(__AVX2__)
    for (int64_t offset = 0; offset < bytes; offset += 32)
      _mm256_stream_si256(reinterpret_cast<__m256i *>(to + offset),
                          _mm256_loadu_si256(reinterpret_cast<const __m256i *>(from + offset)));
#else
    for (int64_t offset = 0; offset < bytes; offset += 16)
      _mm_stream_si128(reinterpret_cast<__m128i *>(to + offset),
                       _mm_loadu_si128(reinterpret_cast<const __m128i *>(from + offset)));
#endif
  }
#endif

  /// Orders the copies before what follows.
  static void finish() {
#if defined(__x86_64__)
    _mm_sfence();
#endif
  }
};

/// Calls `body` with the best way to copy these rows to `to`.
template <typename Body>
void withRowCopier(const RowsParams &params, const void *to, Body body) {
  if (StreamedRow::suits(to, params.rowBytes, params.outer * params.count * params.rowBytes)) {
    body(StreamedRow{});
    return StreamedRow::finish();
  }
  auto fixed = [&]<int64_t... Bytes>(std::integer_sequence<int64_t, Bytes...>) {
    return ((params.rowBytes == Bytes && (body(FixedRow<Bytes>{}), true)) || ...);
  };
  if (!fixed(std::integer_sequence<int64_t, 1, 2, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256>()))
    body(AnyRow{});
}

} // namespace shardroute::runtime::cpu::SHARDROUTE_ISA
