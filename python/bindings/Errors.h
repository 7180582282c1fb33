// Failed statuses as Python's exceptions.
#pragma once

#include "Gil.h"
#include "shardroute/Status.h"

#include <nanobind/nanobind.h>

namespace shardroute::python {

namespace nb = nanobind;

/// Needs the GIL.
inline void check(const Status &status) {
  if (status.ok())
    return;
  // A message may quote any bytes of a program.
  const nb::bytes message(status.message().data(), status.message().size());
  const nb::object error = nb::module_::import_("shardroute._errors")
                               .attr("from_status")(static_cast<int>(status.code()), message);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

template <typename T>
T check(Result<T> result) {
  check(result.status());
  return *std::move(result);
}

/// Does `work` without the GIL, and raises its failure.
template <typename Work>
auto withoutGil(Work work) {
  return check([&] {
    const GilReleased released;
    return work();
  }());
}

/// In the main thread, once the call that is under way has returned. Needs the GIL.
inline void raiseLater(nb::handle exception) {
  auto raise = [](void *pointer) {
    const nb::object taken = nb::steal(static_cast<PyObject *>(pointer));
    PyErr_SetObject(taken.type().ptr(), taken.ptr());
    return -1;
  };
  if (Py_AddPendingCall(raise, exception.inc_ref().ptr()) != 0)
    exception.dec_ref();
}

/// Does `work` with the GIL. No exception may unwind through generated code.
template <typename Work>
Status inPython(StatusCode failure, Work work) {
  const GilHeld held;
  try {
    work();
    return {};
  } catch (const nb::python_error &error) {
    if (error.matches(PyExc_Exception))
      return {failure, nb::str(error.value()).c_str()};
    raiseLater(error.value());
    return {failure, "interrupted"};
  } catch (const std::exception &error) {
    return {failure, error.what()};
  }
}

} // namespace shardroute::python
