// Times kernels on GPU 0, each beside a device-to-device copy of as many bytes as it has to write.
//
// usage: cuda-kernels-benchmark [MIB]
// MIB is the size of the table, 1024 by default, which is far beyond any GPU's cache.

#include "shardroute/CUDA.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Core/Layout.h"
#include "shardroute/Runtime/World/Rank.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <random>
#include <string_view>

namespace shardroute::runtime {
namespace {

constexpr int64_t slotBytes = sizeof(int32_t), ranks = 8;

/// f32 rows, of which half as many are asked for as the table has.
struct Case {
  int64_t rowBytes;
  /// Every other position names row 0. Otherwise all are uniformly random.
  bool hasHotRow;
};

class Benchmark {
public:
  Benchmark(World &world, Case shape, int64_t tableBytes)
      : world(world), device(world.impl()->device()), shape(shape),
        rows(tableBytes / shape.rowBytes), count(rows / 2), listBytes(count * shape.rowBytes),
        sort{count, rows, slotBytes, 0},
        sum{1, rows, count, shape.rowBytes / 4, slotBytes, ElementType::F32, 1} {}

  Status run() {
    SHARDROUTE_TRY(allocate());
    SHARDROUTE_TRY(uploadSlots());
    auto sortSlots = [&] { device.kernels().sort(sort, slots.get(), order.get(), scratch.get()); };
    auto addRows = [&] {
      device.kernels().accumulate(sum, list.get(), {}, order.get(), table.get(), scratch.get());
    };
    SHARDROUTE_TRY(report("take", listBytes, [&] {
      device.kernels().take({1, rows, count, shape.rowBytes, slotBytes}, table.get(), slots.get(),
                            list.get());
    }));
    SHARDROUTE_TRY(report("sort", 2 * count * slotBytes, sortSlots));
    SHARDROUTE_TRY(report("accumulate", listBytes, addRows));
    SHARDROUTE_TRY(report("sort+accumulate", listBytes, [&] {
      sortSlots();
      addRows();
    }));
    return shape.hasHotRow ? Status() : runAskersKernels();
  }

private:
  /// An asker's share of an exchange among eight ranks, with the table as its buffer of answers.
  Status runAskersKernels() {
    const int64_t asked = rows / ranks;
    const Shape bounds = boundsOf(defaultSizes(rows, ranks));
    const RowsParams pick{1, ranks, asked, shape.rowBytes, slotBytes, 0, 1, 1};
    auto *owners = reinterpret_cast<int32_t *>(order.get());
    SHARDROUTE_TRY(report("route", (ranks + 1) * asked * slotBytes, [&] {
      device.kernels().route({asked, slotBytes, slotBytes, rows}, bounds, slots.get(), list.get(),
                             owners, reinterpret_cast<RouteFaults *>(scratch.get()));
    }));
    SHARDROUTE_TRY(report("pick", asked * shape.rowBytes,
                          [&] { device.kernels().take(pick, table.get(), owners, list.get()); }));
    SHARDROUTE_TRY(report("spread", asked * shape.rowBytes,
                          [&] { device.kernels().put(pick, list.get(), owners, table.get()); }));
    // The sort's scratch, for four times as many slots, is ample.
    Shape rooms(ranks, asked);
    rooms[0] = 0;
    const Shape room = boundsOf(rooms);
    const BucketOutputs outputs{order.get(), list.get(), nullptr,
                                reinterpret_cast<int64_t *>(spare.get()),
                                reinterpret_cast<RouteFaults *>(spare.get() + sizeof(int64_t))};
    SHARDROUTE_TRY(report("bucket", (asked + room.back()) * slotBytes, [&] {
      device.kernels().bucket({{asked, slotBytes, slotBytes, rows}, ranks, 0}, bounds, room,
                              slots.get(), outputs, scratch.get());
    }));
    SHARDROUTE_TRY(report("merge", asked * shape.rowBytes, [&] {
      device.kernels().merge({1, bounds[1], room.back(), asked, shape.rowBytes, slotBytes},
                             table.get(), table.get() + bounds[1] * shape.rowBytes, order.get(),
                             list.get());
    }));
    return report("reduce", listBytes, [&] {
      device.kernels().reduce({2, listBytes / 4, ElementType::F32, Reduction::Sum}, table.get(),
                              list.get());
    });
  }

  Status allocate() {
    const int64_t scratchSize = std::max(scratchBytes(kDLCUDA, sort), scratchBytes(kDLCUDA, sum));
    for (auto [buffer, bytes] : {std::pair(&table, rows * shape.rowBytes),
                                 {&list, listBytes},
                                 {&slots, count * slotBytes},
                                 {&order, 2 * count * slotBytes},
                                 {&scratch, scratchSize},
                                 {&spare, 2 * listBytes}}) {
      SHARDROUTE_TRY_VALUE(memory, device.allocate(bytes));
      device.fill({bytes, 1, 0}, memory.get());
      *buffer = std::move(memory);
    }
    return {};
  }

  Status uploadSlots() {
    std::mt19937_64 generator(count);
    std::vector<int32_t> values(count);
    for (int64_t i = 0; i < count; ++i)
      values[i] = shape.hasHotRow && i % 2 ? 0 : static_cast<int32_t>(generator() % rows);
    return device.upload(slots.get(), values.data(), count * slotBytes);
  }

  /// The median of some batches, each long enough to hide the launch and the final wait.
  Result<double> microseconds(const std::function<void()> &issue) {
    constexpr int callsPerBatch = 20;
    SHARDROUTE_TRY_VALUE(stream, cudaStreamOf(world));
    issue();
    SHARDROUTE_TRY(world.wait());
    std::array<double, 5> batches{};
    for (double &batch : batches) {
      auto start = std::chrono::steady_clock::now();
      for (int call = 0; call < callsPerBatch; ++call)
        issue();
      cudaStreamSynchronize(stream);
      std::chrono::duration<double, std::micro> taken = std::chrono::steady_clock::now() - start;
      batch = taken.count() / callsPerBatch;
    }
    SHARDROUTE_TRY(world.wait());
    std::ranges::sort(batches);
    return batches[batches.size() / 2];
  }

  Status report(const char *kernel, int64_t bytesWritten, const std::function<void()> &issue) {
    SHARDROUTE_TRY_VALUE(own, microseconds(issue));
    SHARDROUTE_TRY_VALUE(copy, microseconds([&] {
                           device.copy(CopyParams::contiguous(bytesWritten),
                                       spare.get() + listBytes, spare.get());
                         }));
    std::printf("%-16s %-8s %9ld %10ld %10.1f %10.1f %8.0f%%\n", kernel,
                shape.hasHotRow ? "hot" : "uniform", shape.rowBytes, rows, own, copy,
                100 * copy / own);
    return {};
  }

  World &world;
  Device &device;
  Case shape;
  int64_t rows, count, listBytes;
  SortParams sort;
  AccumulateParams sum;
  Buffer table, list, slots, order, scratch, spare;
};

Status runAll(std::string_view size) {
  // Slots are 32 bits wide.
  constexpr int64_t mostMib = 16384;
  int64_t mib = 0;
  if (std::from_chars(size.begin(), size.end(), mib).ptr != size.end() || mib < 1 || mib > mostMib)
    return invalidArgument("the table must have from 1 to ", mostMib, " MiB, but got '", size, "'");
  SHARDROUTE_TRY_VALUE(worlds, makeCudaThreadWorlds(1));
  std::printf("%-16s %-8s %9s %10s %10s %10s %9s\n", "kernel", "index", "row_bytes", "rows", "us",
              "copy_us", "of_copy");
  for (int64_t rowBytes : {12, 128, 512})
    for (bool hasHotRow : {false, true})
      SHARDROUTE_TRY(Benchmark(worlds[0], {rowBytes, hasHotRow}, mib << 20).run());
  return {};
}

} // namespace
} // namespace shardroute::runtime

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): results are checked first.
  shardroute::Status status = shardroute::runtime::runAll(argc > 1 ? argv[1] : "1024");
  if (!status.ok())
    std::fprintf(stderr, "error: %s\n", status.message().c_str());
  return status.ok() ? 0 : 1;
}
