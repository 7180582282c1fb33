// What the files that implement the C API share.
#pragma once

#include "shardroute/C/ShardRoute.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Executable.h"

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <new>

// NOLINTBEGIN(readability-identifier-naming): these are C names.
struct shardroute_error {
  shardroute::Status status;
};
struct shardroute_world {
  shardroute::World world;
};
struct shardroute_executable {
  explicit shardroute_executable(shardroute::Executable executable);

  shardroute::Executable executable;
  /// What `shardroute_tensor_info::spans` points to, for each argument and result.
  std::vector<std::vector<shardroute_spans>> argumentSpans, resultSpans;
};
// NOLINTEND(readability-identifier-naming)

namespace shardroute::capi {

/// An error that needs no memory, and is never freed.
shardroute_error *outOfMemory();

/// Runs `body`, and turns its status into what a C function returns.
template <typename Body>
shardroute_error *guarded(Body body) noexcept {
  try {
    Status status = body();
    return status.ok() ? nullptr : new shardroute_error{std::move(status)};
  } catch (const std::exception &) {
    // The library throws only when a container cannot grow.
    return outOfMemory();
  }
}

struct Required {
  /// Null may stand for a `count` of none.
  template <typename T>
  Required(const char *name, const T *pointer, size_t count = 1)
      : name(name), missing(!pointer && count > 0) {}

  const char *name;
  bool missing;
};

Status requireNonNull(std::initializer_list<Required> pointers);

/// Reads a size-tagged struct of an earlier or a later release. Fields that it lacks are zero, and
/// fields that this release lacks must be.
template <typename Options>
Result<Options> readOptions(const Options *given) {
  Options options{};
  if (!given)
    return options;
  constexpr size_t largest = 4096;
  if (given->struct_size < sizeof(size_t) || given->struct_size > largest)
    return invalidArgument("struct_size is ", given->struct_size,
                           ", but must be the sizeof of the "
                           "options, which is ",
                           sizeof(Options), " in this release");
  const auto *bytes = reinterpret_cast<const char *>(given);
  for (size_t offset = sizeof(Options); offset < given->struct_size; ++offset)
    if (bytes[offset] != 0)
      return invalidArgument("an option is set at offset ", offset,
                             ", but this release knows only "
                             "the first ",
                             sizeof(Options), " bytes");
  std::memcpy(&options, given, std::min(given->struct_size, sizeof(Options)));
  return options;
}

Result<WorldOptions> readWorldOptions(const shardroute_world_options *given);

/// Writes a handle to `handles` for the world, or for each of the worlds, that `make` gives.
template <typename Make>
shardroute_error *createWorlds(const shardroute_world_options *options, shardroute_world **handles,
                               Make make) {
  return guarded([&]() -> Status {
    SHARDROUTE_TRY(requireNonNull({{"the place for the world", handles}}));
    SHARDROUTE_TRY_VALUE(read, readWorldOptions(options));
    SHARDROUTE_TRY_VALUE(made, make(read));
    if constexpr (std::is_same_v<decltype(made), World &>)
      *handles = new shardroute_world{std::move(made)};
    else
      for (World &world : made)
        *handles++ = new shardroute_world{std::move(world)};
    return {};
  });
}

} // namespace shardroute::capi
