// Errors as values. The library throws none of its own and never ends the process.
#pragma once

#include <optional>
#include <string>
#include <utility>

namespace shardroute {

enum class StatusCode {
  Ok = 0,
  /// A malformed program, option or tensor. The world stays usable.
  InvalidArgument = 1,
  /// An index held a position outside its table. The world stays usable.
  OutOfRange = 2,
  OutOfMemory = 3,
  /// The backend is not part of this build, or the machine lacks what it needs.
  Unavailable = 4,
  /// A time-out or a transport error. Every later call on the world fails too.
  Aborted = 5,
  /// A bucket that a capacity factor had shrunk overflowed. The world stays usable.
  CapacityExceeded = 6,
};

class [[nodiscard]] Status {
public:
  Status() = default;
  Status(StatusCode code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == StatusCode::Ok; }
  StatusCode code() const { return code_; }
  const std::string &message() const { return message_; }

private:
  StatusCode code_ = StatusCode::Ok;
  std::string message_;
};

/// A value, or the failed status that stands in its place.
template <typename T>
class [[nodiscard]] Result {
public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status failure) : status_(std::move(failure)) {}

  bool ok() const { return value_.has_value(); }
  const Status &status() const { return status_; }

  /// The value, which exists only if `ok()`.
  T &operator*() & { return value_.value(); }
  const T &operator*() const & { return value_.value(); }
  T &&operator*() && { return std::move(value_).value(); }
  T *operator->() { return &value_.value(); }
  const T *operator->() const { return &value_.value(); }

private:
  std::optional<T> value_;
  Status status_;
};

} // namespace shardroute
