// Python's arrays as DLPack tensors, without copies.
#pragma once

#include "Errors.h"

#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>

#include <vector>

namespace shardroute::python {

/// Keeps the arrays alive. Making and dropping one needs the GIL.
class Tensors {
public:
  /// An object that is no array, or that would be written but is read-only, becomes a missing
  /// tensor. So the library refuses it, which it does without stranding the rank's peers.
  void add(nb::handle object, bool isWritten) {
    nb::ndarray<nb::ro> array;
    if (nb::ndarray<> writable; isWritten && nb::try_cast(object, writable, /*convert=*/false))
      array = nb::ndarray<nb::ro>(writable);
    else if (!isWritten)
      nb::try_cast(object, array, /*convert=*/false);
    views_.push_back(array.is_valid() ? viewOf(array) : DLTensor{.device = {kDLCPU, 0}});
    arrays_.push_back(std::move(array));
  }

  void addAll(const nb::list &objects, bool areWritten) {
    views_.reserve(objects.size());
    arrays_.reserve(objects.size());
    for (nb::handle object : objects)
      add(object, areWritten);
  }

  const std::vector<DLTensor> &views() const { return views_; }

private:
  static DLTensor viewOf(const nb::ndarray<nb::ro> &array) {
    const nb::dlpack::dtype type = array.dtype();
    return {.data = const_cast<void *>(array.data()),
            .device = {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
            .ndim = static_cast<int>(array.ndim()),
            .dtype = {type.code, type.bits, type.lanes},
            .shape = const_cast<int64_t *>(array.shape_ptr()),
            .strides = const_cast<int64_t *>(array.stride_ptr())};
  }

  std::vector<nb::ndarray<nb::ro>> arrays_;
  std::vector<DLTensor> views_;
};

} // namespace shardroute::python
