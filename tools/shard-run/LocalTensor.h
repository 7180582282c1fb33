// A rank's part of an argument or a result, in its device's memory.
#pragma once

#include "shardroute/Core/Layout.h"
#include "shardroute/Executable.h"
#include "shardroute/Runtime/World/Rank.h"

#include <functional>
#include <optional>
#include <string_view>

namespace shardroute::tool {

/// Copies share their memory.
class LocalTensor {
public:
  /// In memory that peers can read, where the backend has such memory.
  static Result<LocalTensor> allocate(runtime::Rank &rank, const TensorInfo &info, ElementType type,
                                      std::optional<Layout> layout);

  /// The same memory under another description of the same size.
  LocalTensor reinterpreted(const TensorInfo &otherInfo, std::optional<Layout> otherLayout) const;

  const TensorInfo &info() const { return info_; }
  ElementType type() const { return type_; }
  /// Absent where a per-rank function states no placement.
  const std::optional<Layout> &layout() const { return layout_; }
  /// Of this rank.
  Part part() const { return layout_ ? layout_->scatteredPart(rank_) : Part::whole(info_.shape); }
  int64_t bytes() const { return info_.present ? product(info_.shape) * byteWidth(type_) : 0; }
  std::byte *data() const { return memory_->get(); }
  /// Valid while this object stays where it is.
  DLTensor view();

  /// These give the host access to the contents, through a copy unless the device is the CPU.
  Status produce(const std::function<Status(std::byte *)> &write);
  Status consume(const std::function<Status(std::string_view)> &read) const;

private:
  LocalTensor() = default;

  runtime::Device *device_ = nullptr;
  int rank_ = 0;
  std::shared_ptr<runtime::Buffer> memory_;
  TensorInfo info_{};
  ElementType type_{};
  std::optional<Layout> layout_;
};

/// Collective. The whole tensor on rank 0, with pending reductions done; nothing elsewhere.
/// It goes through the host, and shares no code with the redistributions that --check tests.
Result<std::string> assembleOnRankZero(runtime::Rank &rank, const LocalTensor &tensor);

/// Collective. Fails, naming the tensor `name`, unless its replicas hold the same bits. Without a
/// layout, those are all ranks.
Status requireEqualReplicas(runtime::Rank &rank, const LocalTensor &tensor, const std::string &name,
                            const char *reason);

} // namespace shardroute::tool
