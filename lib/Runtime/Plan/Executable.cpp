#include "shardroute/Executable.h"

#include "Plan/PreparedProgram.h"
#include "shardroute/Core/Errors.h"

#include <numeric>

namespace shardroute {

using runtime::PreparedProgram;

namespace {

Result<Shape> positionsOf(const char *role, const std::vector<TensorInfo> &infos,
                          const std::vector<std::optional<Layout>> &layouts, size_t number,
                          size_t dim, int rank) {
  if (number >= infos.size())
    return invalidArgument("asked for ", role, " ", number, ", but the program has ",
                           counted(infos.size(), role));
  const Shape &shape = infos[number].shape;
  if (dim >= shape.size())
    return invalidArgument("asked for dimension ", dim, ", but ", role, " ", number, " has ",
                           counted(shape.size(), "dimension"));
  if (number < layouts.size() && layouts[number])
    return layouts[number]->positions(rank, static_cast<int64_t>(dim));
  Shape all(shape[dim]);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

} // namespace

Result<Shape> Executable::argumentPositions(size_t argument, size_t dim) const {
  return positionsOf("argument", arguments(), program_->argumentLayouts, argument, dim,
                     world_.rank());
}

Result<Shape> Executable::resultPositions(size_t result, size_t dim) const {
  return positionsOf("result", results(), program_->resultLayouts, result, dim, world_.rank());
}

const std::vector<TensorInfo> &Executable::arguments() const { return program_->arguments; }

const std::vector<TensorInfo> &Executable::results() const { return program_->results; }

int64_t Executable::workspaceBytes() const {
  return PreparedProgram::memoryBytes(*program_, world_.impl()->device());
}

int64_t Executable::residualBytes() const { return runtime::residualBytes(*program_->code); }

const std::string &Executable::explain() const { return program_->explanation; }

const std::string &Executable::warnings() const { return program_->warnings; }

Result<Plan> Executable::prepare(std::span<const DLTensor> invariants) const {
  auto prepared = std::make_unique<PreparedProgram>(world_.impl(), program_);
  SHARDROUTE_TRY(prepared->prepare(invariants));
  return Plan(std::move(prepared));
}

Residual::Residual() = default;
Residual::Residual(std::unique_ptr<runtime::ResidualMemory> memory) : memory_(std::move(memory)) {}
Residual::Residual(Residual &&) noexcept = default;
Residual &Residual::operator=(Residual &&) noexcept = default;
Residual::~Residual() = default;

Plan::Plan(std::unique_ptr<PreparedProgram> prepared) : prepared_(std::move(prepared)) {}
Plan::Plan(Plan &&) noexcept = default;
Plan &Plan::operator=(Plan &&) noexcept = default;
Plan::~Plan() = default;

Status Plan::run(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs) {
  return prepared_->run(inputs, outputs);
}

Result<Residual> Plan::makeResidual() const { return prepared_->makeResidual(); }

Status Plan::forward(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                     Residual &residual) {
  return prepared_->forward(inputs, outputs, residual.memory_.get());
}

Status Plan::backward(const Residual &residual, std::span<const DLTensor> cotangents,
                      std::span<const DLTensor> gradients) {
  return prepared_->backward(residual.memory_.get(), cotangents, gradients);
}

Traffic Plan::traffic() const { return prepared_->traffic(); }

Result<BucketUse> Plan::bucketUse() const { return prepared_->bucketUse(); }

int64_t Plan::workspaceBytes() const { return prepared_->workspaceBytes(); }

} // namespace shardroute
