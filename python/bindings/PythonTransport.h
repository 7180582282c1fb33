// A transport whose methods are written in Python.
#pragma once

#include "Errors.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/World/Processes.h"

#include <nanobind/stl/string.h>

namespace shardroute::python {

/// Its methods are called without the GIL. `Transport` in _core.pyi says what the object must have.
class PythonTransport final : public runtime::Transport {
public:
  explicit PythonTransport(nb::object transport)
      : rank_(nb::cast<int>(transport.attr("rank"))), size_(nb::cast<int>(transport.attr("size"))),
        transport_(std::move(transport)) {}
  PythonTransport(const PythonTransport &) = delete;
  PythonTransport &operator=(const PythonTransport &) = delete;

  ~PythonTransport() override {
    const GilHeld held;
    transport_.reset();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  Result<std::vector<std::string>> allGather(std::string_view message) override {
    std::vector<std::string> messages;
    SHARDROUTE_TRY(inPython(StatusCode::Aborted, [&] {
      const nb::object all =
          transport_.attr("all_gather")(nb::bytes(message.data(), message.size()));
      for (nb::handle each : all) {
        const auto bytes = nb::cast<nb::bytes>(each);
        messages.emplace_back(bytes.c_str(), bytes.size());
      }
    }));
    return messages;
  }

  Status carriesMessages() const override {
    return inPython(StatusCode::Unavailable, [&] { transport_.attr("require_messages")(); });
  }

  Status start(std::span<const Message> sends, std::span<const Message> receives) override {
    return inPython(StatusCode::Aborted,
                    [&] { transport_.attr("start")(viewsOf(sends), viewsOf(receives)); });
  }

  Status finish(std::chrono::milliseconds timeout) override {
    return inPython(StatusCode::Aborted, [&] { transport_.attr("finish")(timeout.count()); });
  }

private:
  static nb::list viewsOf(std::span<const Message> messages) {
    nb::list views;
    for (const Message &message : messages) {
      const nb::object view = nb::steal(PyMemoryView_FromMemory(
          reinterpret_cast<char *>(message.data), message.bytes, PyBUF_WRITE));
      if (!view.is_valid())
        throw nb::python_error();
      views.append(nb::make_tuple(message.peer, view));
    }
    return views;
  }

  int rank_;
  int size_;
  nb::object transport_;
};

} // namespace shardroute::python
