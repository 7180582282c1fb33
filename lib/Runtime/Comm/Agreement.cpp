#include "Comm/Agreement.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/Comm/Transport.h"

#include <algorithm>

namespace shardroute::runtime {

std::string encodeStatus(const Status &status) {
  return status.ok() ? "" : static_cast<char>(status.code()) + status.message();
}

Status firstFailure(std::span<const std::string> reports) {
  auto first = std::ranges::find_if_not(reports, &std::string::empty);
  if (first == reports.end())
    return {};
  Status failure(static_cast<StatusCode>(first->front()), first->substr(1));
  if (std::ranges::count(reports, *first) == std::ssize(reports))
    return failure;
  return withContext(concat("rank ", first - reports.begin()), failure);
}

Founders Founders::on(Transport &transport) {
  return {transport.rank(), transport.size(),
          [&transport](std::string_view message) { return transport.allGather(message); }};
}

Status Founders::agree(const Status &mine) const {
  SHARDROUTE_TRY_VALUE(reports, allGather(encodeStatus(mine)));
  return firstFailure(reports);
}

} // namespace shardroute::runtime
