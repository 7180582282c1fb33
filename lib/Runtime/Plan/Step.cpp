#include "shardroute/Runtime/Plan/Step.h"

#include "Plan/PreparedProgram.h"
#include "Plan/TensorChecks.h"
#include "shardroute/Core/Errors.h"

namespace shardroute::runtime {
namespace {

using Tensors = PreparedProgram::Tensors;

Status bindState(RowStep &step, const TensorInfo &wanted, const DLTensor &table, Tensors state,
                 DLDevice device) {
  const size_t tables = step.rule == RowStep::Rule::Adam ? 2 : 1;
  if (state.size() != tables && state.size() != tables + 1)
    return invalidArgument("the step got ", counted(state.size(), "tensor"),
                           " of state, but needs ", tables);
  constexpr const char *role = "the optimizer's state";
  const int64_t bytes = byteSize(wanted);
  for (size_t number = 0; number < tables; ++number) {
    SHARDROUTE_TRY(checkTensor(role, number, state[number], wanted, device));
    const std::byte *data = dataOf(state[number]);
    if (overlap(data, bytes, dataOf(table), bytes) ||
        (number > 0 && overlap(data, bytes, dataOf(state[0]), bytes)))
      return invalidArgument(role, " ", number, " overlaps the table or other state, but must not");
    (number == 0 ? step.squares : step.mean) = dataOf(state[number]);
  }
  if (state.size() > tables) {
    SHARDROUTE_TRY(
        checkTensor(role, tables, state[tables], {.dtype = toDLPack(ElementType::F64)}, device));
    step.rateFactor = reinterpret_cast<const double *>(dataOf(state[tables]));
  }
  return {};
}

} // namespace

Status PreparedProgram::step(Tensors inputs, RowStep step, Tensors state) {
  Function &function = functions_.front();
  auto bind = [&]() -> Status {
    if (isSplit() || function.graph || inputs.empty() || program_->arguments.empty())
      return invalidArgument("a step needs a table, and a plan without gradients or a graph");
    return bindState(step, program_->arguments[0], inputs[0], state, rank_->device().location());
  };
  const Status refusal = bind();
  // A rank without rows has nothing to step, and its table no address.
  const bool hasRows = refusal.ok() && byteSize(program_->arguments[0]) > 0;
  return issueCall(function, refusal, inputs, inputs.first(inputs.empty() ? 0 : 1), nullptr,
                   hasRows ? SumTarget(dataOf(inputs[0]), &step) : SumTarget(nullptr));
}

Status runStep(Plan &plan, Tensors inputs, const RowStep &step, Tensors state) {
  return plan.impl().step(inputs, step, state);
}

} // namespace shardroute::runtime
