#include "LocalTensor.h"

#include "Runs.h"

#include <llvm/Support/xxhash.h>

#include <cstring>

namespace shardroute::tool {

Result<LocalTensor> LocalTensor::allocate(runtime::Rank &rank, const TensorInfo &info,
                                          ElementType type, std::optional<Layout> layout) {
  LocalTensor tensor;
  tensor.device_ = &rank.device();
  tensor.rank_ = rank.rank();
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
  const Sharding &sharding = layout.sharding();
  const RankGroups replicas(layout.mesh(), sharding.axesOf(Placement::Kind::Replicate));
  std::vector<std::string> parts;
  SHARDROUTE_TRY(tensor.consume([&](std::string_view mine) -> Status {
    SHARDROUTE_TRY_VALUE(gathered,
                         rank.gather("assemble", replicas.memberOf(rank.rank()) == 0 ? mine : ""));
    parts = std::move(gathered);
    return {};
  }));
  if (rank.rank() != 0)
    return std::string();

  const RankGroups terms(layout.mesh(), sharding.pendingAxes());
  const int64_t count = product(layout.shape()), width = byteWidth(tensor.type());
  std::string stacked(terms.size() * count * width, '\0');
  for (int peer = 0; peer < rank.size(); ++peer) {
    const std::string part = std::move(parts[peer]);
    char *term = &stacked[terms.memberOf(peer) * count * width];
    auto place = [&](int64_t inWhole, int64_t inPart, int64_t run) {
      std::memcpy(term + inWhole * width, &part[inPart * width], run * width);
      return Status();
    };
    if (!part.empty())
      SHARDROUTE_TRY(forEachRun(layout.shape(), layout.scatteredPart(peer), place));
  }
  if (terms.size() == 1)
    return stacked;
  std::string whole(count * width, '\0');
  runtime::makeCpuDevice()->kernels().reduce(
      {terms.size(), count, tensor.type(), sharding.pendingReduction().value_or(Reduction::Sum)},
      stacked.data(), whole.data());
  return whole;
}

Status requireEqualReplicas(runtime::Rank &rank, const LocalTensor &tensor, const std::string &name,
                            const char *reason) {
  const std::optional<Layout> &layout = tensor.layout();
  const RankGroups replicas =
      layout ? RankGroups(layout->mesh(), layout->sharding().axesOf(Placement::Kind::Replicate))
             : RankGroups({rank.size()}, {0});
  if (replicas.size() == 1)
    return {};
  return tensor.consume([&](std::string_view mine) -> Status {
    std::string summary = concat(listToString(tensor.info().shape), llvm::xxh3_64bits(mine));
    SHARDROUTE_TRY_VALUE(all, rank.allGather("compare", summary));
    for (int peer = 1; peer < rank.size(); ++peer)
      if (const int64_t first = replicas.leaderOf(peer); all[peer] != all[first])
        return invalidArgument(name, ": ranks ", first, " and ", peer,
                               " hold different tensors, but ", reason);
    return {};
  });
}

} // namespace shardroute::tool
