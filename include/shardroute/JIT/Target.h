// What the compiler knows of the world that a program will run in.
#pragma once

#include "shardroute/Runtime/Comm/Communicator.h"

#include <dlpack/dlpack.h>

namespace shardroute::jit {

struct Target {
  DLDeviceType device;
  runtime::Sharing sharing;
};

} // namespace shardroute::jit
