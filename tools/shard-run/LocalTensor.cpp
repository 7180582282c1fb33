#include "LocalTensor.h"

#include "Runs.h"

#include <llvm/Support/xxhash.h>

#include <cstring>

namespace shardroute::tool {

Result<LocalTensor> LocalTensor::allocate(runtime::Rank &rank, const TensorInfo &info,
                                          ElementType type, std::optional<Layout> layout) {
  LocalTensor tensor;
  tensor.device_ = &rank.device();
  tensor.type_ = type;
  tensor = tensor.reinterpreted(info, std::move(layout));
  SHARDROUTE_TRY_VALUE(
      memory, runtime::allocateReadable(rank.communicator(), rank.device(), tensor.bytes()));
  tensor.memory_ = std::make_shared<runtime::Buffer>(std::move(memory));
  return tensor;
}

LocalTensor LocalTensor::reinterpreted(const TensorInfo &otherInfo,
                                       std::optional<Layout> otherLayout) const {
  LocalTensor other = *this;
  other.info_ = otherInfo;
  other.layout_ = std::move(otherLayout);
  return other;
}

DLTensor LocalTensor::view() {
  return {data(),
          device_->location(),
          static_cast<int>(info_.shape.size()),
          info_.dtype,
          info_.shape.data(),
          nullptr,
          0};
}

Status LocalTensor::produce(const std::function<Status(std::byte *)> &write) {
  if (device_->location().device_type == kDLCPU)
    return write(data());
  std::vector<std::byte> host(bytes());
  SHARDROUTE_TRY(write(host.data()));
  return device_->upload(data(), host.data(), bytes());
}

Status LocalTensor::consume(const std::function<Status(std::string_view)> &read) const {
  if (device_->location().device_type == kDLCPU)
    return read({reinterpret_cast<const char *>(data()), static_cast<size_t>(bytes())});
  std::string host(bytes(), '\0');
  SHARDROUTE_TRY(device_->download(host.data(), data(), bytes()));
  return read(host);
}

Result<std::string> assembleOnRankZero(runtime::Rank &rank, const LocalTensor &tensor) {
  const Layout &layout = *tensor.layout();
  std::vector<std::string> parts;
  SHARDROUTE_TRY(tensor.consume([&](std::string_view mine) -> Status {
    bool needed = layout.isPartial() || layout.isFirstHolder(rank.rank());
    SHARDROUTE_TRY_VALUE(gathered, rank.gather("assemble", needed ? mine : ""));
    parts = std::move(gathered);
    return {};
  }));
  if (rank.rank() != 0)
    return std::string();

  const int64_t count = product(layout.shape()), width = byteWidth(tensor.type());
  std::string whole(count * width, '\0');
  if (layout.isPartial()) {
    std::string terms;
    for (std::string &term : parts)
      terms += std::exchange(term, {});
    runtime::makeCpuDevice()->reduce(
        {rank.size(), count, tensor.type(), layout.sharding().placements.front().reduction},
        terms.data(), whole.data());
    return whole;
  }
  for (int peer = 0; peer < rank.size(); ++peer) {
    auto place = [&](int64_t inWhole, int64_t inBox, int64_t run) {
      std::memcpy(&whole[inWhole * width], &parts[peer][inBox * width], run * width);
      return Status();
    };
    if (layout.isFirstHolder(peer))
      SHARDROUTE_TRY(forEachRun(layout.shape(), layout.box(peer), place));
  }
  return whole;
}

Status requireEqualOnAllRanks(runtime::Rank &rank, const LocalTensor &tensor,
                              const std::string &name, const char *reason) {
  return tensor.consume([&](std::string_view mine) -> Status {
    std::string summary = concat(listToString(tensor.info().shape), llvm::xxh3_64bits(mine));
    SHARDROUTE_TRY_VALUE(all, rank.allGather("compare", summary));
    for (size_t peer = 1; peer < all.size(); ++peer)
      if (all[peer] != all[0])
        return invalidArgument(name, ": ranks 0 and ", peer, " hold different tensors, but ",
                               reason);
    return {};
  });
}

} // namespace shardroute::tool
