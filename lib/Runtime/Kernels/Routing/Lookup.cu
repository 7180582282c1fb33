// A gather from a table that is all here, in one launch.
#include "Kernels/Common/Slots.cuh"

namespace shardroute::runtime::cuda {
namespace {

__device__ bool isIgnored(const RouteParams &route, int64_t position) {
  return route.hasIgnore && position == route.ignore;
}

/// Looks back only as far as the previous bad entry, so all threads together read the index once.
__device__ void reportIfFirst(const CheckedIndex &checked, const void *index, int64_t entry,
                              Fault *status) {
  const RouteParams &route = checked.route;
  for (int64_t earlier = entry; earlier-- > 0;)
    if (const int64_t position = loadInteger(index, route.indexBytes, earlier);
        !isIgnored(route, position) && rowOfSlot(position, route.extent, checked.wrap) < 0)
      return;
  if (status->site == 0)
    *status = {status->checksPassed,
               checked.site,
               loadInteger(index, route.indexBytes, entry),
               route.extent,
               0,
               FaultKind::Position};
}

/// Rows may be empty, and their positions are still checked.
template <typename Unit>
__global__ void lookUpRows(CheckedIndex checked, Space units, const Unit *__restrict__ table,
                           const void *__restrict__ index, Unit *__restrict__ list, Fault *status) {
  const RouteParams &route = checked.route;
  auto rowOf = [&](int64_t position) { return rowOfSlot(position, route.extent, checked.wrap); };
  if (threadNumber() < units.size) {
    const Space::Point at = units.at(threadNumber());
    const int64_t position = loadInteger(index, route.indexBytes, at.line);
    const int64_t row = isIgnored(route, position) ? -1 : rowOf(position);
    list[threadNumber()] =
        row < 0 ? Unit{} : table[(at.outer * route.extent + row) * units.columns + at.column];
  }
  if (threadNumber() < route.count)
    if (const int64_t position = loadInteger(index, route.indexBytes, threadNumber());
        !isIgnored(route, position) && rowOf(position) < 0)
      reportIfFirst(checked, index, threadNumber(), status);
}

} // namespace

cudaError_t lookup(cudaStream_t stream, const LookupParams &params, const void *table,
                   const void *index, void *list, Fault *status) {
  const int64_t bytes = commonAlignment(table, list, params.rowBytes),
                count = params.index.route.count;
  const Space units(params.outer, count, params.rowBytes / bytes);
  return withUnit(bytes, [&](auto unit) {
    return launch(stream, units.size > count ? units.size : count, lookUpRows<decltype(unit)>,
                  params.index, units, table, index, list, status);
  });
}

} // namespace shardroute::runtime::cuda
