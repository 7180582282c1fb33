// A function that is a list of the runtime's calls, and needs no machine code.
#pragma once

#include "shardroute/Core/Buffers.h"
#include "shardroute/Core/Shape.h"
#include "shardroute/Runtime/Plan/Calls.h"

#include <cstring>
#include <functional>

namespace shardroute::jit {

/// Some bytes into one of a function's buffers.
struct Address {
  Address operator+(int64_t bytes) const { return {buffer, offset + bytes}; }

  size_t buffer;
  int64_t offset = 0;
};

class Script {
public:
  /// `workspace` is the number of that buffer, which is the last.
  explicit Script(size_t workspace) : workspace(workspace) {}

  /// A part of the workspace that lasts to the function's end. All are taken before `scratch` is.
  Address keep(int64_t bytes) { return {workspace, kept.add(bytes)}; }
  /// A part that lasts for one call.
  Address scratch(int64_t bytes) {
    scratchBytes = std::max(scratchBytes, bytes);
    return {workspace, runtime::alignBuffer(kept.bytes())};
  }
  int64_t workspaceBytes() const { return runtime::alignBuffer(kept.bytes()) + scratchBytes; }

  template <typename Params, typename... Pointers, typename... Addresses>
  void call(void (*function)(runtime::CallContext *, const Params *, Pointers...),
            const std::type_identity_t<Params> &params, const Shape &tables,
            Addresses... addresses) {
    Shape words(sizeof(Params) / sizeof(int64_t));
    std::memcpy(words.data(), &params, sizeof(Params));
    words.insert(words.end(), tables.begin(), tables.end());
    steps.emplace_back([=](runtime::CallContext *context, void *const *buffers) {
      function(context, reinterpret_cast<const Params *>(words.data()),
               static_cast<Pointers>(resolve(addresses, buffers))...);
    });
  }

  /// Does nothing if the two are the same.
  void copy(int64_t bytes, Address from, Address to) {
    steps.emplace_back([=](runtime::CallContext *context, void *const *buffers) {
      const auto params = runtime::CopyParams::contiguous(bytes);
      if (resolve(from, buffers) != resolve(to, buffers))
        runtime::shardroute_rt_copy(context, &params, resolve(from, buffers), resolve(to, buffers));
    });
  }

  void run(runtime::CallContext *context, void *const *buffers) const {
    for (const auto &step : steps)
      step(context, buffers);
  }

private:
  static void *resolve(Address address, void *const *buffers) {
    return static_cast<std::byte *>(buffers[address.buffer]) + address.offset;
  }

  size_t workspace;
  runtime::PartOffsets kept;
  int64_t scratchBytes = 0;
  std::vector<std::function<void(runtime::CallContext *, void *const *)>> steps;
};

} // namespace shardroute::jit
