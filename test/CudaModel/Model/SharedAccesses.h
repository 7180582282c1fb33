// What a kernel's threads do with memory that other GPUs or the host use at the same time.
//
// A thread that sleeps is abandoned, and run again from its start later. What it stored before its
// first acquire is not stored again then, and its first reading of the clock stays as it was.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace cudamodel {

/// The threads of one launch that have not ended.
struct Sleepers {
  std::vector<uint64_t> threads;
  int64_t startNanoseconds = 0;
};

/// Thrown by a thread that sleeps.
struct Sleep {};

/// Says which launch is running, on which GPU.
void enterLaunch(int gpu, Sleepers &sleepers);
Sleepers &runningSleepers();
void enterThread(bool isRunAgain);

/// A fault if no barrier orders these against a conflicting access of another GPU.
void readShared(const void *address, void *value, size_t bytes);
void writeShared(void *address, const void *value, size_t bytes);

uint64_t readFlag(const void *address, bool acquires);
void writeFlag(void *address, uint64_t value, bool releases);
int64_t readClock();

} // namespace cudamodel
