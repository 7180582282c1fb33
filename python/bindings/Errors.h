// Failed statuses as Python's exceptions.
#pragma once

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
    const nb::gil_scoped_release released;
    return work();
  }());
}

/// Does `work` with the GIL. No exception may unwind through generated code.
template <typename Work>
Status inPython(StatusCode failure, Work work) {
  const nb::gil_scoped_acquire held;
  try {
    work();
    return {};
  } catch (const nb::python_error &error) {
    if (!error.matches(PyExc_KeyboardInterrupt))
      return {failure, nb::str(error.value()).c_str()};
    // It is raised anew once the call has returned.
    PyErr_SetInterrupt();
    return {failure, "interrupted"};
  } catch (const std::exception &error) {
    return {failure, error.what()};
  }
}

} // namespace shardroute::python
