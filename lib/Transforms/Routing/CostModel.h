// What the strategies need to know of where a program will run, and what their work costs there.
#pragma once

#include "shardroute/Runtime/Comm/Communicator.h"

#include <dlpack/dlpack.h>
#include <llvm/ADT/ArrayRef.h>

namespace shardroute {

/// The work of the busiest rank in one call.
struct Cost {
  double collectives = 0;
  /// The bytes that reach it in exchanges, and those that it reads of its peers in place.
  double bytesReceived = 0, bytesRead = 0;
  /// The bytes of rows that it copies or sums within its own memory.
  double bytesCopied = 0;
  /// Its work on slots: hashing or sorting one takes about two steps.
  double steps = 0;
  static constexpr double scanSteps = 0.1;
  double workspace = 0;
  /// The most that `prepare` can add to the workspace.
  double plannedWorkspace = 0;

  /// The kernels that a GPU is given, besides those of exchanges and barriers.
  double launches = 0;
  /// Its stays in the windows of its node, each between two barriers.
  double visits = 0;
  /// Of `bytesReceived`, those from other nodes, and the messages that bring them.
  double networkBytes = 0, networkMessages = 0;

  /// The work of both, with the memory of both held together.
  Cost operator+(const Cost &other) const;
  /// What is left in each call of work that is done while preparing.
  Cost hoisted() const { return {.workspace = workspace, .plannedWorkspace = plannedWorkspace}; }
};

struct CostModel {
  /// As the `backend` option spells it.
  const char *name;
  DLDeviceType device;
  runtime::Sharing sharing;
  /// Peers can read the tensors that a call is given.
  bool sharesTensors;
  double collectiveUs;
  double exchangeBytesPerUs, memoryBytesPerUs, stepsPerUs;
  /// Whether the GPUs of a node map each other's memory.
  bool hasWindows = false;

  /// Whether exchanges move only the filled part of a bucket.
  bool packs() const { return device == kDLCPU; }
  double microseconds(const Cost &cost) const;
};

llvm::ArrayRef<CostModel> costModels();

} // namespace shardroute
