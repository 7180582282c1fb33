#include "Kernels/Bags/Scratch.h"
#include "Kernels/Common/CpuKernels.h"
#include "Kernels/Common/StatusWord.h"
#include "Kernels/Jagged/Jagged.h"
#include "Kernels/Products/OpenBlas.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Device/Device.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <vector>

namespace shardroute::runtime {
namespace {

const cpu::Kernels &fastestKernels() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("f16c"))
    return cpu::avx2::kernels;
#endif
  return cpu::portable::kernels;
}

/// An order that has the entries as they come.
template <typename Slot>
void keepOrder(const void *rows, int64_t count, void *order) {
  Slot *entries = std::copy_n(static_cast<const Slot *>(rows), count, static_cast<Slot *>(order));
  std::iota(entries, entries + count, Slot{0});
}

template <typename Word>
void fillWords(void *to, int64_t count, int64_t bits) {
  std::fill_n(static_cast<Word *>(to), count, static_cast<Word>(bits));
}

class CpuReadback final : public Readback {
public:
  explicit CpuReadback(int64_t bytes) : copy(bytes) {}

  void start(const void *from) override { std::memcpy(copy.data(), from, copy.size()); }
  Result<bool> hasArrived() const override { return true; }
  const std::byte *data() const override { return copy.data(); }

private:
  std::vector<std::byte> copy;
};

class CpuDevice final : public Device {
public:
  explicit CpuDevice(const cpu::Kernels &kernels) : kernels(kernels) {}

  DLDevice location() const override { return {kDLCPU, 0}; }
  Status status() const override { return {}; }
  const cpu::Kernels *hostKernels() const override { return &kernels; }

  Result<Buffer> allocate(int64_t bytes) override {
    // Random rows miss the TLB on small pages, which costs as much as the rows themselves.
    constexpr int64_t hugePage = int64_t{2} << 20;
    int64_t alignment = bytes >= hugePage ? hugePage : bufferAlignment;
    void *memory = nullptr;
    if (posix_memalign(&memory, alignment, std::max<int64_t>(bytes, 1)) != 0)
      return Status(StatusCode::OutOfMemory, concat("cannot allocate ", bytes, " bytes"));
    if (alignment == hugePage)
      madvise(memory, bytes, MADV_HUGEPAGE);
    return Buffer(static_cast<std::byte *>(memory), [](std::byte *data) { std::free(data); });
  }

  Status upload(void *to, const void *host, int64_t bytes) override {
    copy(CopyParams::contiguous(bytes), to, host);
    return {};
  }

  Status download(void *host, const void *from, int64_t bytes) override {
    copy(CopyParams::contiguous(bytes), host, from);
    return {};
  }

  Result<std::unique_ptr<Readback>> makeReadback(int64_t bytes) override {
    return {std::make_unique<CpuReadback>(bytes)};
  }

  void copy(const CopyParams &params, void *to, const void *from) override {
    for (int64_t run = 0; params.runBytes > 0 && run < params.runs; ++run)
      std::memcpy(static_cast<std::byte *>(to) + run * params.toPitch,
                  static_cast<const std::byte *>(from) + run * params.fromPitch, params.runBytes);
  }

  void fill(const FillParams &params, void *to) override {
    if (params.count == 0)
      return;
    if (params.elementBytes == 1 || params.bits == 0)
      std::memset(to, static_cast<uint8_t>(params.bits), params.count * params.elementBytes);
    else if (params.elementBytes == 2)
      fillWords<uint16_t>(to, params.count, params.bits);
    else if (params.elementBytes == 4)
      fillWords<uint32_t>(to, params.count, params.bits);
    else
      fillWords<uint64_t>(to, params.count, params.bits);
  }

  void route(const RouteParams &params, std::span<const int64_t> bounds, const void *index,
             void *requests, int32_t *owners, RouteFaults *faults) override {
    kernels.route(params, bounds.data(), std::ssize(bounds) - 1, index, requests, owners, faults);
  }

  void check(const CheckParams &params, const RouteFaults *faults, Fault *status) override {
    const RouteFaults::First first = params.wrap ? faults->wrapped : faults->plain;
    const Fault fault{.position = first.position, .extent = params.extent};
    cpu::recordCheck(params.site, first.found ? std::optional(fault) : std::nullopt, status);
  }

  void take(const RowsParams &params, const void *table, const void *slots, void *list) override {
    kernels.take(params, table, slots, list);
  }

  void put(const RowsParams &params, const void *list, const void *slots, void *table) override {
    kernels.put(params, list, slots, table);
  }

  void sort(const SortParams &params, const void *slots, void *order, void *scratch) override {
    kernels.sort(params, slots, order, scratch);
  }

  void accumulate(const AccumulateParams &params, const void *list, ReceivedUnits received,
                  const void *order, void *table, void * /*scratch*/) override {
    cpu::Addends addends{.order = order, .list = list, .count = params.count};
    kernels.accumulate(params, &addends, 1, received, 0, table);
  }

  void reduce(const ReduceParams &params, const void *terms, void *result) override {
    kernels.reduce(params, terms, result);
  }

  Status prepareProducts() override {
    if (productScratch)
      return {};
    SHARDROUTE_TRY_VALUE(scratch, cpu::reserveProductScratch());
    productScratch = std::move(scratch);
    return {};
  }

  void multiply(const ProductParams &params, const void *left, const void *right,
                void *result) override {
    cpu::multiply(params, left, right, result, productScratch.get());
  }

  void bucket(const BucketParams &params, std::span<const int64_t> rowBounds,
              std::span<const int64_t> roomBounds, const void *index, BucketOutputs outputs,
              void *scratch) override {
    kernels.bucket(params, rowBounds.data(), roomBounds.data(), index, outputs, scratch);
  }

  void checkCapacity(const CapacityParams &params, const int64_t *needed, int64_t *peak,
                     Fault *status) override {
    *peak = std::max(*peak, *needed);
    const Fault fault{
        .position = *needed, .extent = params.capacity, .positions = params.positions};
    cpu::recordCheck(params.site, *needed > params.capacity ? std::optional(fault) : std::nullopt,
                     status);
  }

  void packBags(const JaggedParams &params, std::span<const int64_t> featureBounds,
                JaggedInputs inputs, JaggedBuckets outgoing, Fault *status,
                void * /*scratch*/) override {
    cpu::packBags(params, featureBounds, inputs, outgoing, status);
  }

  void regroupBags(const JaggedParams &params, std::span<const int64_t> rowBounds,
                   JaggedBuckets incoming, JaggedOutputs outputs, Fault *status,
                   void * /*scratch*/) override {
    cpu::regroupBags(params, rowBounds, incoming, outputs, status);
  }

  void merge(const MergeParams &params, const void *table, const void *fetched, const void *places,
             void *list) override {
    const int64_t bytes = params.rowBytes;
    const std::array<cpu::PartedTable::Part, 2> parts = {
        {{static_cast<const std::byte *>(table), params.rows * bytes, bytes},
         {static_cast<const std::byte *>(fetched), bytes, params.outer * bytes}}};
    const std::array<int64_t, 3> bounds = {0, params.rows, params.rows + params.room};
    kernels.takeFromParts(
        {params.outer, bounds.back(), params.count, bytes, params.slotBytes, params.wrap},
        {parts.data(), bounds.data(), 2, 0}, places, list);
  }

  void split(const SplitParams &params, const void *places, void *own, void *remote) override {
    kernels.split(params, places, own, remote);
  }

  void expand(const ExpandParams &params, std::span<const int64_t> bounds,
              std::span<const int64_t> /*roomBounds*/, const void *requests, ExpandOutputs outputs,
              void * /*scratch*/) override {
    kernels.expand(params, bounds.data(), std::ssize(bounds) - 1, requests, outputs);
  }

  void subtotal(const AccumulateParams &params, const void *list, const void *order,
                const void *units, void *output, void * /*scratch*/) override {
    kernels.subtotal(params, list, order, units, output);
  }

  void checkBags(const CheckBagsParams &params, BagInputs inputs, int64_t * /*scratch*/,
                 Fault *status) override {
    const cpu::BagFault first = kernels.findBagFault(params.bags, inputs);
    const Fault fault{.position = first.position, .extent = first.extent, .kind = first.kind};
    cpu::recordCheck(params.site, first.found ? std::optional(fault) : std::nullopt, status);
  }

  void bagEntries(const BagEntriesParams &params, BagInputs inputs, void *positions,
                  int64_t *counts) override {
    kernels.bagEntries(params, inputs, positions, counts);
  }

  void pool(const PoolParams &params, const void *table, BagInputs inputs, void *pooled) override {
    const cpu::PartedTable::Part own{static_cast<const std::byte *>(table), 0,
                                     params.width * byteWidth(params.type)};
    const std::array bounds = {params.firstRow, params.firstRow + params.rows};
    kernels.pool(params, {&own, bounds.data(), 1, 0}, inputs, pooled);
  }

  void unpool(const UnpoolParams &params, const void *list, BagInputs inputs, void *table,
              std::byte *scratch) override {
    UnpoolLayout layout(kDLCPU, params);
    std::byte *rows = scratch + layout.slots, *bags = scratch + layout.bags;
    std::byte *order = scratch + layout.order, *scales = scratch + layout.scales;
    // Only the entries that count are sorted, since an index may be mostly spare room.
    const int64_t live =
        kernels.listEntries(params.pool, inputs, layout.sort.slotBytes, rows, bags, scales);
    layout.sort.count = layout.sum.count = live;
    // A row that is as wide as its accumulator gets the same bits from one addend at a time.
    const ElementType type = params.pool.type;
    if (params.fresh ||
        (type != ElementType::F64 && (type != ElementType::F32 || params.pool.widenF32)))
      kernels.sort(layout.sort, rows, order, scratch + layout.work);
    else if (layout.sort.slotBytes == sizeof(int32_t))
      keepOrder<int32_t>(rows, live, order);
    else
      keepOrder<int64_t>(rows, live, order);
    const bool isScaled = params.pool.weighted || params.pool.pooling == Pooling::Mean;
    cpu::Addends addends{.order = order,
                         .list = list,
                         .count = live,
                         .listRows = bags,
                         .scales = isScaled ? scales : nullptr};
    kernels.accumulate(layout.sum, &addends, 1, {}, 0, table);
  }

private:
  const cpu::Kernels &kernels;
  Buffer productScratch;
};

} // namespace

std::unique_ptr<Device> makeCpuDevice(CpuKernels kernels) {
  return std::make_unique<CpuDevice>(kernels == CpuKernels::Portable ? cpu::portable::kernels
                                                                     : fastestKernels());
}

} // namespace shardroute::runtime
