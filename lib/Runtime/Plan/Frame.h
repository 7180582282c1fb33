// The addresses with which one of a program's functions is called.
#pragma once

#include "shardroute/Runtime/Device/Device.h"
#include "shardroute/Runtime/Plan/Program.h"

namespace shardroute::runtime {

/// A program has one function to `Run`, or with split gradients, the other two.
enum class Phase : uint8_t { Run, Forward, Backward };

/// As the API spells it.
const char *nameOf(Phase phase);

/// Where a plan keeps inputs, outputs and a residual of its own, within one allocation.
struct OwnTensorLayout {
  explicit OwnTensorLayout(const RankProgram &program);

  std::vector<int64_t> arguments, results;
  int64_t residual = 0, bytes = 0;
};

/// The size of the one allocation that holds a residual.
int64_t residualBytes(const Code &code);

/// What a plan gives every call.
struct FixedMemory {
  std::vector<void *> state;
  void *workspace = nullptr;
  /// A word for each argument and result. Code reads and writes a scalar even where it is absent.
  std::byte *absentScalars = nullptr;

  /// Where the code finds a tensor, by its number among the arguments followed by the results.
  void *addressOf(const DLTensor &tensor, const TensorInfo &info, size_t number) const;
};

/// Only its constructor allocates. The program and the fixed memory must outlive it.
class Frame {
public:
  Frame(const RankProgram &program, Phase phase, const FixedMemory &fixed);

  std::span<void *const> buffers() const { return buffers_; }

  /// Checks the caller's tensors, and takes their addresses.
  Status bind(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs, DLDevice device);
  void bindResidual(std::byte *residual);
  /// Takes all addresses from `memory`, which has that layout.
  void bindOwn(const OwnTensorLayout &layout, std::byte *memory);

  // These copy from another frame of the same function.
  void copyInputs(Device &device, const Frame &from) const;
  void copyOutputs(Device &device, const Frame &from) const;

private:
  /// An argument or a result of the program, and its place among the buffers.
  struct Port {
    const TensorInfo *info;
    size_t number, place;
  };

  /// The memory of a port.
  struct Extent {
    uintptr_t begin, end;
    bool isWritten;
  };

  Status checkCounts(size_t inputs, size_t outputs) const;
  /// Sorts, where `checkOverlaps` compares every pair in order to name one.
  bool mayOverlap();
  Status checkOverlaps() const;
  bool overlap(const Port &a, const Port &b) const;
  void copy(Device &device, std::span<const Port> ports, const Frame &from) const;

  const RankProgram &program_;
  Phase phase_;
  const FixedMemory &fixed_;
  std::vector<Port> inputs_, outputs_;
  size_t residualPlace_ = 0;
  std::vector<void *> buffers_;
  /// Room for those of all ports, since a call may not allocate.
  std::vector<Extent> extents_;
};

} // namespace shardroute::runtime
