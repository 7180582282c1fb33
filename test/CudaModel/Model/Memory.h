// Device memory. A device address lies in pages that nothing may touch, and the bytes that it
// stands for are on the heap, where the sanitizers watch them. Only work that a stream runs is told
// where they are. All of this needs the machine's lock.
#pragma once

#include <cstddef>

namespace cudamodel {

/// The storage of a range of device memory, which must lie within one live allocation on `gpu`.
/// `user` names the operation for the fault.
std::byte *storageOf(const char *user, int gpu, const void *address, size_t bytes);

/// The storage behind a kernel's pointer. A kernel may be given any pointer that it does not
/// follow, so one that is not `gpu`'s becomes a trap instead of a fault.
void *storageOrTrap(int gpu, const void *address);

} // namespace cudamodel
