#include "Device/CPU/CpuDevice.h"

#include "shardroute/Core/Errors.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

namespace shardroute::runtime {
namespace {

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
  DLDevice location() const override { return {kDLCPU, 0}; }
  Status status() const override { return {}; }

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
};

} // namespace

std::unique_ptr<Device> makeBareCpuDevice() { return std::make_unique<CpuDevice>(); }

} // namespace shardroute::runtime
