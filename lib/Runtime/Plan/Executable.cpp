#include "shardroute/Executable.h"

#include "Plan/PreparedProgram.h"
#include "shardroute/Core/Errors.h"

namespace shardroute {

using runtime::PreparedProgram;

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
