// What the compiler knows of the world that a program will run in.
#pragma once

#include "shardroute/Runtime/Comm/Communicator.h"

#include <dlpack/dlpack.h>

namespace shardroute::jit {

struct Target {
  DLDeviceType device;
  runtime::Sharing sharing;
  /// Whether the GPUs of a node map each other's memory, and if they were meant to, why they do
  /// not.
  bool hasWindows = false;
  std::string lackOfWindows{};
  /// Unless the options state it. Zero is the default of the device.
  int64_t ranksPerNode = 0;
};

} // namespace shardroute::jit
