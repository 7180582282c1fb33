#include "Plan/Frame.h"

#include "Plan/TensorChecks.h"
#include "shardroute/Core/Errors.h"

#include <algorithm>
#include <utility>

namespace shardroute::runtime {
namespace {

constexpr int64_t wordBytes = sizeof(int64_t);

} // namespace

const char *nameOf(Phase phase) {
  return phase == Phase::Run ? "run" : phase == Phase::Forward ? "forward" : "backward";
}

OwnTensorLayout::OwnTensorLayout(const RankProgram &program) {
  auto place = [&](const TensorInfo &info) {
    return std::exchange(bytes, bytes + alignBuffer(info.present ? byteSize(info) : wordBytes));
  };
  for (const TensorInfo &argument : program.arguments)
    arguments.push_back(argument.invariant ? 0 : place(argument));
  for (const TensorInfo &result : program.results)
    results.push_back(result.donor >= 0 ? arguments[result.donor] : place(result));
  residual = std::exchange(bytes, bytes + residualBytes(*program.code));
}

int64_t residualBytes(const Code &code) {
  int64_t bytes = 0;
  for (int64_t buffer : code.residualBytes)
    bytes += alignBuffer(buffer);
  return bytes;
}

void *FixedMemory::addressOf(const DLTensor &tensor, const TensorInfo &info, size_t number) const {
  return info.present ? dataOf(tensor) : absentScalars + number * wordBytes;
}

Frame::Frame(const RankProgram &program, Phase phase, const FixedMemory &fixed)
    : program_(program), phase_(phase), fixed_(fixed) {
  auto addPorts = [&](const std::vector<TensorInfo> &infos, std::vector<Port> &ports) {
    for (size_t number = 0; number < infos.size(); ++number) {
      const TensorInfo &info = infos[number];
      if (info.invariant ||
          (phase != Phase::Run && (info.adjointOf >= 0) != (phase == Phase::Backward)))
        continue;
      ports.push_back({&info, number, buffers_.size()});
      buffers_.emplace_back();
    }
  };
  auto addResidual = [&] {
    residualPlace_ = buffers_.size();
    buffers_.resize(buffers_.size() + program.code->residualBytes.size());
  };
  addPorts(program.arguments, inputs_);
  if (phase == Phase::Backward)
    addResidual();
  buffers_.insert(buffers_.end(), fixed.state.begin(), fixed.state.end());
  addPorts(program.results, outputs_);
  if (phase == Phase::Forward)
    addResidual();
  buffers_.push_back(fixed.workspace);
  extents_.resize(inputs_.size() + outputs_.size());
}

Status Frame::checkCounts(size_t inputs, size_t outputs) const {
  if (inputs == inputs_.size() && outputs == outputs_.size())
    return {};
  if (phase_ == Phase::Backward)
    return invalidArgument("backward got ", counted(inputs, "cotangent"), " and ",
                           counted(outputs, "gradient"), ", but the program has ",
                           counted(inputs_.size(), "float result"), " and ",
                           counted(outputs_.size(), "argument"), " with a gradient");
  return invalidArgument(nameOf(phase_), " got ", counted(inputs, "input"), " and ",
                         counted(outputs, "output"), ", but the program has ",
                         counted(inputs_.size(), "argument"), " besides its invariants, and ",
                         counted(outputs_.size(), "result"));
}

bool Frame::overlap(const Port &a, const Port &b) const {
  return runtime::overlap(buffers_[a.place], byteSize(*a.info), buffers_[b.place],
                          byteSize(*b.info));
}

bool Frame::mayOverlap() {
  auto last = extents_.begin();
  auto add = [&](const Port &port, bool isWritten) {
    const auto begin = reinterpret_cast<uintptr_t>(buffers_[port.place]);
    if (const int64_t bytes = byteSize(*port.info); bytes > 0)
      *last++ = {begin, begin + bytes, isWritten};
  };
  for (const Port &input : inputs_)
    add(input, input.info->donated);
  for (const Port &output : outputs_) {
    const auto number = static_cast<size_t>(output.info->donor);
    const auto donor = std::ranges::lower_bound(inputs_, number, {}, &Port::number);
    if (donor == inputs_.end() || donor->number != number ||
        buffers_[donor->place] != buffers_[output.place])
      add(output, true);
  }
  std::ranges::sort(extents_.begin(), last, {}, &Extent::begin);
  uintptr_t usedUpTo = 0, writtenUpTo = 0;
  for (const Extent &extent : std::span(extents_.begin(), last)) {
    if (extent.begin < (extent.isWritten ? usedUpTo : writtenUpTo))
      return true;
    usedUpTo = std::max(usedUpTo, extent.end);
    writtenUpTo = extent.isWritten ? extent.end : writtenUpTo;
  }
  return false;
}

Status Frame::checkOverlaps() const {
  for (const Port &input : inputs_)
    for (const Port &earlier : std::span(inputs_.data(), &input))
      if ((input.info->donated || earlier.info->donated) && overlap(input, earlier))
        return invalidArgument("arguments ", earlier.number, " and ", input.number,
                               " overlap, but a donated argument needs memory of its own");
  for (const Port &output : outputs_) {
    for (const Port &input : inputs_) {
      const bool inPlace = std::cmp_equal(output.info->donor, input.number) &&
                           buffers_[output.place] == buffers_[input.place];
      if (!inPlace && overlap(output, input))
        return invalidArgument("result ", output.number, " overlaps argument ", input.number,
                               ", but may only take the very place of its donor");
    }
    for (const Port &earlier : std::span(outputs_.data(), &output))
      if (overlap(output, earlier))
        return invalidArgument("results ", earlier.number, " and ", output.number,
                               " overlap, but each needs memory of its own");
  }
  return {};
}

Status Frame::bind(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                   DLDevice device) {
  SHARDROUTE_TRY(checkCounts(inputs.size(), outputs.size()));
  auto bindAll = [&](const char *role, std::span<const Port> ports, const DLTensor *tensor,
                     size_t firstNumber) -> Status {
    for (const Port &port : ports) {
      SHARDROUTE_TRY(checkTensor(role, port.number, *tensor, *port.info, device));
      buffers_[port.place] = fixed_.addressOf(*tensor++, *port.info, firstNumber + port.number);
    }
    return {};
  };
  SHARDROUTE_TRY(bindAll("argument", inputs_, inputs.data(), 0));
  SHARDROUTE_TRY(bindAll("result", outputs_, outputs.data(), program_.arguments.size()));
  return mayOverlap() ? checkOverlaps() : Status();
}

void Frame::bindResidual(std::byte *residual) {
  size_t place = residualPlace_;
  for (int64_t bytes : program_.code->residualBytes)
    buffers_[place++] = std::exchange(residual, residual + alignBuffer(bytes));
}

void Frame::bindOwn(const OwnTensorLayout &layout, std::byte *memory) {
  for (const Port &input : inputs_)
    buffers_[input.place] = memory + layout.arguments[input.number];
  for (const Port &output : outputs_)
    buffers_[output.place] = memory + layout.results[output.number];
  bindResidual(memory + layout.residual);
}

void Frame::copy(Device &device, std::span<const Port> ports, const Frame &from) const {
  for (const Port &port : ports)
    device.copy(CopyParams::contiguous(byteSize(*port.info)), buffers_[port.place],
                from.buffers_[port.place]);
}

void Frame::copyInputs(Device &device, const Frame &from) const { copy(device, inputs_, from); }

void Frame::copyOutputs(Device &device, const Frame &from) const { copy(device, outputs_, from); }

} // namespace shardroute::runtime
