// What the C++ peers need around their work: arguments, memory, files and the report.
// __init__.py describes their command line.
#ifndef SHARDROUTE_BENCHMARKS_PEERS_HARNESS_H
#define SHARDROUTE_BENCHMARKS_PEERS_HARNESS_H

#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <span>
#include <string>
#include <vector>

namespace peers {

[[noreturn]] inline void fail(const std::string &message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::_Exit(EXIT_FAILURE);
}

/// Zeroed memory on huge pages, which lasts until the process ends.
template <typename T>
std::span<T> allocate(size_t count) {
  constexpr size_t hugePage = size_t{2} << 20;
  size_t bytes = (count * sizeof(T) + hugePage) & ~(hugePage - 1);
  void *memory = std::aligned_alloc(hugePage, bytes);
  if (!memory)
    fail("cannot allocate " + std::to_string(bytes) + " bytes");
  madvise(memory, bytes, MADV_HUGEPAGE);
  std::memset(memory, 0, bytes);
  return {static_cast<T *>(memory), count};
}

struct Job {
  std::string folder;
  int calls;
  bool invariant;

  static Job fromArguments(int count, char **words) {
    if (count < 4)
      fail("usage: PEER FOLDER CALLS invariant|varying");
    return {words[1], static_cast<int>(std::strtol(words[2], nullptr, 10)),
            std::string(words[3]) == "invariant"};
  }

  /// One of `parts` equal blocks of a version 1 .npy file, followed by `spare` zeroed elements.
  template <typename T>
  std::span<T> load(const std::string &name, size_t part = 0, size_t parts = 1,
                    size_t spare = 0) const {
    std::string path = folder + "/" + name + ".npy", header;
    std::ifstream file(path, std::ios::binary);
    // The header's length comes before it in ten bytes of binary, and a newline ends it.
    std::getline(file.seekg(10), header);
    size_t begin = file.tellg(), end = file.seekg(0, std::ios::end).tellg();
    size_t bytes = (end - begin) / parts;
    std::span<T> data = allocate<T>(bytes / sizeof(T) + spare);
    file.seekg(static_cast<std::streamoff>(begin + part * bytes));
    if (!file.read(reinterpret_cast<char *>(data.data()), static_cast<std::streamsize>(bytes)))
      fail("cannot read " + path);
    return data;
  }
};

/// Checks one call's result, warms up, and gives this rank's microseconds for each timed call.
template <typename T, typename Barrier, typename Call>
std::vector<double> timeCalls(const Job &job, std::span<T> result, std::span<T> wanted,
                              Barrier barrier, Call call) {
  // An earlier variant's result must not pass for this one's.
  std::memset(result.data(), 0xff, result.size_bytes());
  call();
  if (!std::ranges::equal(result, wanted))
    fail("the result differs from numpy's");
  barrier();
  call();
  std::vector<double> times(job.calls);
  for (double &time : times) {
    barrier();
    auto start = std::chrono::steady_clock::now();
    call();
    time =
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  return times;
}

inline void printMedian(const std::string &label, std::vector<double> times) {
  std::ranges::sort(times);
  size_t count = times.size();
  std::printf("%s %.3f\n", label.c_str(), (times[(count - 1) / 2] + times[count / 2]) / 2);
}

} // namespace peers

#endif
