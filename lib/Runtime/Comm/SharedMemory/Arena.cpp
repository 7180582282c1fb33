#include "Comm/SharedMemory/Arena.h"

#include "shardroute/Core/Errors.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <new>
#include <string_view>
#include <system_error>

namespace shardroute::runtime {
namespace {

constexpr int64_t hugePage = int64_t{2} << 20;
/// MADV_COLLAPSE, from Linux 6.1, which older C libraries do not name.
constexpr int collapseAdvice = 25;

/// The first page of an arena.
struct Header {
  uint64_t token;
  std::atomic<bool> withdrawn;
};

int64_t pageBytes() { return sysconf(_SC_PAGESIZE); }

/// Whole pages, so that freeing returns all of a block.
int64_t blockLength(int64_t bytes) { return roundUp(std::max<int64_t>(bytes, 1), pageBytes()); }

bool limitAllows(int resource, int64_t bytes) {
  rlimit limit{};
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur >= static_cast<rlim_t>(bytes);
}

/// Zero if there should be no arena.
int64_t arenaBytes(int ranks) {
  // An eighth of a 47-bit address space, which leaves room for more worlds.
  constexpr int64_t addressBudget = int64_t{1} << 44;
  int64_t bytes = std::min(sysconf(_SC_PHYS_PAGES) * pageBytes(), addressBudget / ranks);
  bytes = bytes / hugePage * hugePage;
  // A file above its limit raises SIGXFSZ, and mappings that barely fit theirs would starve malloc.
  bool allowed = limitAllows(RLIMIT_FSIZE, bytes) && limitAllows(RLIMIT_AS, 2 * bytes * ranks);
  return allowed ? bytes : 0;
}

std::string fileName(uint64_t token) { return concat("shardroute-", token); }

/// Returns an `errno`.
int changeFile(int descriptor, int mode, int64_t offset, int64_t bytes) {
  while (fallocate(descriptor, mode, offset, bytes) != 0)
    if (errno != EINTR)
      return errno;
  return 0;
}

template <typename... Parts>
Status outOfMemory(int64_t bytes, const Parts &...reason) {
  return {StatusCode::OutOfMemory,
          concat("cannot allocate ", bytes, " bytes of shared memory: ", reason...)};
}

} // namespace

void ArenaMapping::Unmap::operator()(std::byte *base) const { munmap(base, bytes); }

std::optional<ArenaMapping> ArenaMapping::map(int descriptor, int64_t bytes, int protection) {
  // A huge page is mapped as one only where its address is aligned, as its offset is.
  void *room = mmap(nullptr, bytes + hugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (room == MAP_FAILED)
    return std::nullopt;
  auto address = reinterpret_cast<intptr_t>(room);
  int64_t lead = roundUp(address, hugePage) - address;
  std::byte *base = static_cast<std::byte *>(room) + lead;
  if (lead > 0)
    munmap(room, lead);
  munmap(base + bytes, hugePage - lead);
  ArenaMapping mapping(base, bytes);

  // Both mlockall and a core dump would fill every hole, so access comes last.
  if (mmap(base, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, descriptor, 0) == MAP_FAILED ||
      munlock(base, bytes) != 0 || madvise(base, bytes, MADV_DONTDUMP) != 0 ||
      mprotect(base, bytes, protection) != 0)
    return std::nullopt;
  return mapping;
}

std::optional<ArenaMapping> ArenaMapping::open(const ArenaTicket &ticket) {
  // Opening a stranger's pipe or device could block or disturb it, so look at the name first.
  std::string path = concat("/proc/", ticket.process, "/fd/", ticket.descriptor);
  std::error_code unreadable;
  if (!std::filesystem::read_symlink(path, unreadable)
           .native()
           .starts_with("/memfd:" + fileName(ticket.token)))
    return std::nullopt;
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    return std::nullopt;
  uint64_t token = 0;
  std::optional<ArenaMapping> mapping;
  if (pread(descriptor, &token, sizeof(token), 0) == sizeof(token) && token == ticket.token)
    mapping = map(descriptor, ticket.bytes, PROT_READ);
  close(descriptor);
  if (mapping)
    mapping->owner_ = ticket.process;
  return mapping;
}

bool ArenaMapping::isWithdrawn() const {
  std::atomic_thread_fence(std::memory_order_acquire);
  return reinterpret_cast<const Header *>(base_.get())->withdrawn;
}

// A process that its parent has not reaped yet still takes signals, so only its state tells.
bool ArenaMapping::hasOwnerEnded() const {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "/proc/%d/stat", owner_);
  const int descriptor = ::open(text.data(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    return errno == ENOENT || errno == ESRCH;
  const ssize_t length = read(descriptor, text.data(), text.size());
  close(descriptor);
  // "pid (name) state numbers...", where the name may hold anything.
  const std::string_view line(text.data(), std::max<ssize_t>(length, 0));
  const size_t nameEnd = line.rfind(')');
  return nameEnd != std::string_view::npos && line.substr(nameEnd).starts_with(") Z");
}

std::shared_ptr<Arena> Arena::create(int ranks) {
  ArenaTicket ticket{.bytes = arenaBytes(ranks), .process = getpid()};
  if (ticket.bytes <= 0 || getentropy(&ticket.token, sizeof(ticket.token)) != 0)
    return nullptr;
  ticket.descriptor = memfd_create(fileName(ticket.token).c_str(), MFD_CLOEXEC);
  if (ticket.descriptor < 0)
    return nullptr;
  std::optional<ArenaMapping> mapping;
  if (ftruncate(ticket.descriptor, ticket.bytes) == 0 &&
      changeFile(ticket.descriptor, 0, 0, pageBytes()) == 0)
    mapping = ArenaMapping::map(ticket.descriptor, ticket.bytes, PROT_READ | PROT_WRITE);
  if (!mapping) {
    close(ticket.descriptor);
    return nullptr;
  }
  return std::shared_ptr<Arena>(new Arena(ticket, std::move(*mapping)));
}

Arena::Arena(ArenaTicket ticket, ArenaMapping mapping)
    : ticket_(ticket), mapping_(std::move(mapping)) {
  new (base()) Header{ticket.token, false};
  blocks_ = {{0, pageBytes()}, {ticket.bytes, ticket.bytes}};
  gaps_.emplace(ticket.bytes - pageBytes(), pageBytes());
}

Arena::~Arena() { close(ticket_.descriptor); }

bool Arena::isInherited() const { return getpid() != ticket_.process; }

bool Arena::holds(const std::byte *data, int64_t bytes) const {
  // An address below the arena wraps around to a large offset.
  const size_t offset = reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(base());
  return offset < range().size() && static_cast<size_t>(bytes) <= range().size() - offset;
}

void Arena::withdraw() {
  if (isInherited())
    return;
  reinterpret_cast<Header *>(base())->withdrawn = true;
  std::atomic_thread_fence(std::memory_order_release);
}

Result<Buffer> Arena::allocate(int64_t bytes) {
  SHARDROUTE_TRY_VALUE(offset, allocateForGood(bytes));
  return Buffer(base() + offset, [arena = shared_from_this(), bytes](std::byte *data) {
    arena->release(data - arena->base(), blockLength(bytes));
  });
}

Result<int64_t> Arena::allocateForGood(int64_t bytes) {
  if (bytes < 0)
    return invalidArgument("the size to allocate must be at least 0 bytes, but got ", bytes);
  if (isInherited())
    return outOfMemory(bytes, "this process is a fork of the rank that owns it");
  if (bytes > ticket_.bytes)
    return outOfMemory(bytes, "a rank has room for ", ticket_.bytes);
  const int64_t length = blockLength(bytes);
  std::optional<int64_t> offset = reserve(length);
  if (!offset)
    return outOfMemory(bytes, "no such range is free among this rank's ", ticket_.bytes);
  if (int error = back(*offset, length)) {
    release(*offset, length);
    return outOfMemory(bytes, std::generic_category().message(error));
  }
  return *offset;
}

std::optional<int64_t> Arena::reserve(int64_t bytes) {
  const int64_t alignment = bytes >= hugePage ? hugePage : pageBytes();
  std::scoped_lock lock(mutex_);
  for (auto gap = gaps_.lower_bound({bytes, 0}); gap != gaps_.end(); ++gap) {
    const auto [length, start] = *gap;
    const int64_t offset = roundUp(start, alignment), end = offset + bytes;
    if (end > start + length)
      continue;
    blocks_.emplace(offset, end);
    gaps_.erase(gap);
    gaps_.insert({{offset - start, start}, {start + length - end, end}});
    return offset;
  }
  return std::nullopt;
}

int Arena::back(int64_t offset, int64_t bytes) {
  for (int64_t end = offset + bytes; offset < end; offset += hugePage) {
    // Huge pages spare every reader a fault for each small page, and many TLB misses. Collapsing
    // gives them even where shared memory gets none by itself. It needs one page to start from,
    // and would have to copy any more.
    if (end - offset >= hugePage && changeFile(ticket_.descriptor, 0, offset, 1) == 0) {
      base()[offset] = {};
      madvise(base() + offset, hugePage, collapseAdvice);
    }
    if (int error = changeFile(ticket_.descriptor, 0, offset, std::min(hugePage, end - offset)))
      return error;
  }
  return 0;
}

void Arena::release(int64_t offset, int64_t bytes) {
  if (isInherited())
    return;
  changeFile(ticket_.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
  // A reader that was given up on may still follow the slots that lay here. Zeros lead it nowhere
  // else, but other data could.
  if (mapping_.isWithdrawn())
    return;
  std::scoped_lock lock(mutex_);
  const auto block = blocks_.find(offset);
  const int64_t from = std::prev(block)->second, end = block->second, to = std::next(block)->first;
  gaps_.erase({to - end, end});
  auto joined = gaps_.extract({offset - from, from});
  joined.value().first = to - from;
  gaps_.insert(std::move(joined));
  blocks_.erase(block);
}

} // namespace shardroute::runtime
