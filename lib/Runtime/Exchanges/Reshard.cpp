#include "Exchanges/Reshard.h"

#include <algorithm>

namespace shardroute::runtime {
namespace {

using Repeat = StridedCopy::Repeat;

/// The device does the last repeat, and the host the others.
void copyRuns(Device &device, std::span<const Repeat> repeats, int64_t runBytes,
              const std::byte *from, std::byte *to) {
  if (repeats.empty())
    return device.copy(CopyParams::contiguous(runBytes), to, from);
  const auto [count, fromPitch, toPitch] = repeats.front();
  if (repeats.size() == 1)
    return device.copy({count, runBytes, toPitch, fromPitch}, to, from);
  for (int64_t step = 0; step < count; ++step)
    copyRuns(device, repeats.subspan(1), runBytes, from + step * fromPitch, to + step * toPitch);
}

void copyAll(Device &device, const std::vector<StridedCopy> &copies, const std::byte *from,
             std::byte *to) {
  for (const StridedCopy &copy : copies)
    copyRuns(device, copy.repeats, copy.runBytes, from + copy.fromOffset, to + copy.toOffset);
}

} // namespace

Reshard::Reshard(Rank &world, const Resharding &resharding)
    : steps_(reshardSteps(resharding, world.rank())), device_(world.device()),
      type_(resharding.type) {
  if (!steps_.axes.empty())
    group_ = &world.group(resharding.mesh, steps_.axes).communicator();
  // The CPU wants its runs in the order of memory, and a GPU wants few launches.
  if (device_.hasStream())
    for (std::vector<StridedCopy> *copies : {&steps_.packs, &steps_.keeps, &steps_.unpacks})
      for (StridedCopy &copy : *copies)
        std::ranges::sort(copy.repeats, {}, &Repeat::count);
}

Exchange Reshard::exchangeOf(const char *name, const Buffers &buffers) const {
  return {.name = name,
          .sendBuffer = buffers.input,
          .sends = steps_.sends,
          .receiveBuffer = steps_.terms > 1 ? buffers.scratch : buffers.output,
          .receives = steps_.receives,
          .staging = buffers.scratch,
          .type = type_};
}

void Reshard::run(const char *name, const Buffers &buffers) const {
  begin(name, buffers, /*overlaps=*/false);
  end(name, buffers);
}

void Reshard::begin(const char *name, const Buffers &buffers, bool overlaps) const {
  Exchange exchange = exchangeOf(name, buffers);
  exchange.overlaps = overlaps;
  if (steps_.fillBits)
    device_.fill({steps_.resultElements, byteWidth(type_), *steps_.fillBits}, buffers.output);
  copyAll(device_, steps_.packs, buffers.input, buffers.scratch);
  copyAll(device_, steps_.keeps, buffers.input, exchange.receiveBuffer);
  if (group_)
    group_->exchange(exchange);
}

void Reshard::end(const char *name, const Buffers &buffers) const {
  const Exchange exchange = exchangeOf(name, buffers);
  if (group_)
    group_->finish(exchange);
  copyAll(device_, steps_.unpacks, buffers.scratch, exchange.receiveBuffer);
  if (steps_.terms > 1)
    device_.kernels().reduce({steps_.terms, steps_.resultElements, type_, steps_.reduction},
                             exchange.receiveBuffer, buffers.output);
}

} // namespace shardroute::runtime
