#include "Handles.h"
#include "Tensors.h"
#include "shardroute/Runtime/Plan/Step.h"
#include "shardroute/Runtime/World/Rank.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

namespace shardroute::python {
namespace {

using PlanHandle = OnRank<Plan>;

struct ResidualHandle : OnRank<Residual> {
  /// Any replay of the caller's graph uses it, so it must serve no other call.
  mutable bool isCaptured = false;
};

/// For a call that uses the residual, in the rank's turn.
Residual &use(const ResidualHandle &residual) {
  residual.isCaptured |= residual.rank().world.impl()->device().isCapturing();
  return *residual;
}

/// A rank whose call was refused still waits, since its peers do.
template <typename Issue>
void call(const PlanHandle &plan, const nb::list &inputs, const nb::list &outputs, bool waits,
          Issue issue) {
  Tensors read, written;
  read.addAll(inputs, /*areWritten=*/false);
  written.addAll(outputs, /*areWritten=*/true);
  plan.rank().serve([&] {
    const runtime::Communicator &world = plan.rank().world.impl()->communicator();
    const Traffic before = world.traffic();
    const Status issued = issue(read.views(), written.views());
    plan.rank().traffic->collectives += world.traffic().collectives - before.collectives;
    plan.rank().traffic->bytesSent += world.traffic().bytesSent - before.bytesSent;
    const Status waited = waits ? World(plan.rank().world).wait() : Status();
    return issued.ok() ? waited : issued;
  });
}

void run(const PlanHandle &plan, const nb::list &inputs, const nb::list &outputs, bool waits) {
  call(plan, inputs, outputs, waits,
       [&](const auto &read, const auto &written) { return plan->run(read, written); });
}

/// With `decays`, it is Adam's, and otherwise Adagrad's.
void step(const PlanHandle &plan, const nb::list &inputs, const nb::list &state, bool maximizes,
          double rate, double epsilon, std::optional<std::pair<double, double>> decays,
          bool waits) {
  using Rule = runtime::RowStep::Rule;
  const auto [ofMean, ofSquares] = decays.value_or(std::pair(0.0, 0.0));
  const runtime::RowStep given{
      decays ? Rule::Adam : Rule::Adagrad, maximizes, rate, epsilon, ofMean, ofSquares};
  call(plan, inputs, state, waits, [&](const auto &read, const auto &written) {
    return runtime::runStep(*plan, read, given, written);
  });
}

void forward(const PlanHandle &plan, const nb::list &inputs, const nb::list &outputs,
             const ResidualHandle *residual, bool waits) {
  Residual none;
  call(plan, inputs, outputs, waits, [&](const auto &read, const auto &written) {
    return plan->forward(read, written, residual ? use(*residual) : none);
  });
}

void backward(const PlanHandle &plan, const nb::list &cotangents, const nb::list &gradients,
              const ResidualHandle *residual, bool waits) {
  const Residual none;
  call(plan, cotangents, gradients, waits, [&](const auto &read, const auto &written) {
    return plan->backward(residual ? use(*residual) : none, read, written);
  });
}

ResidualHandle makeResidual(const PlanHandle &plan) {
  return {{plan.rank(), plan.rank().serveLocally([&] { return plan->makeResidual(); })}};
}

std::pair<int64_t, int64_t> traffic(const PlanHandle &plan) {
  const Traffic latest = plan.rank().serveLocally([&] { return Result<Traffic>(plan->traffic()); });
  return {latest.collectives, latest.bytesSent};
}

double neededCapacityFactor(const PlanHandle &plan) {
  return plan.rank().serveLocally([&] { return plan->bucketUse(); }).factor;
}

} // namespace

void bindPlans(nb::module_ &module) {
  nb::class_<ResidualHandle>(module, "Residual").def_ro("is_captured", &ResidualHandle::isCaptured);
  nb::class_<PlanHandle>(module, "Plan")
      .def("run", run)
      .def("step", step, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg())
      .def("forward", forward, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("backward", backward, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("make_residual", makeResidual)
      .def("traffic", traffic)
      .def("needed_capacity_factor", neededCapacityFactor);
}

} // namespace shardroute::python
