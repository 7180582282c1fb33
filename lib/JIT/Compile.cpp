#include "shardroute/Compile.h"

#include "Compilation.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/JIT/OneRank.h"

#include <list>

namespace shardroute {
namespace {

/// The compilations that were used last. An executable keeps its code when it is dropped from here.
class CompilationCache {
public:
  static CompilationCache &ofProcess() {
    // Never destroyed: at exit, LLVM's own statics may be gone already.
    static auto *cache = new CompilationCache;
    return *cache;
  }

  std::shared_ptr<jit::Compilation> findOrAdd(std::string key) {
    std::scoped_lock lock(mutex);
    auto found = std::ranges::find(entries, key, &Entry::first);
    if (found != entries.end())
      entries.splice(entries.begin(), entries, found);
    else
      entries.emplace_front(std::move(key), std::make_shared<jit::Compilation>(jit::loadIntoProcess,
                                                                               /*portable=*/false));
    if (entries.size() > capacity)
      entries.pop_back();
    return entries.front().second;
  }

private:
  using Entry = std::pair<std::string, std::shared_ptr<jit::Compilation>>;
  static constexpr size_t capacity = 64;

  std::mutex mutex;
  /// The latest first.
  std::list<Entry> entries;
};

} // namespace

Result<Executable> compile(const World &world, const Program &program,
                           std::span<const ArgumentShape> shapes, const CompileOptions &options) {
  runtime::Rank &rank = *world.impl();
  const jit::Source &source = program.impl();
  SHARDROUTE_TRY_VALUE(binding, jit::bindTogether(rank, source, shapes, options));
  auto compileBound = [&](const jit::Binding &bound) -> Result<Executable> {
    // The name is part of the key because messages hold it.
    std::shared_ptr<jit::Compilation> compilation = CompilationCache::ofProcess().findOrAdd(
        concat(bound.key, " named ", source.name, bound.target.lackOfWindows));
    SHARDROUTE_TRY_VALUE(compiled,
                         rank.agree("compile", compilation->forRank(source, bound, rank.rank())));
    Executable executable(world, compiled);
    if (!options.workspaceLimit)
      return executable;
    const int64_t mine = executable.workspaceBytes() + bound.reserveFor(*compiled->code);
    SHARDROUTE_TRY_VALUE(all, rank.tradeWords("compile", std::vector(rank.size(), mine)));
    SHARDROUTE_TRY(runtime::verifyWithinLimit(*compiled->code, std::ranges::max(all)));
    return executable;
  };
  return jit::withinLimit(binding, compileBound);
}

Result<std::shared_ptr<const runtime::RankProgram>>
jit::compileOneRank(const Program &program, int ranks, int rank, const Target &target,
                    std::span<const ArgumentShape> shapes, const CompileOptions &options) {
  SHARDROUTE_TRY_VALUE(binding, bindAlike(ranks, target, program.impl(), shapes, options));
  if (rank < 0 || rank >= ranks)
    return invalidArgument("got rank ", rank, ", but the ranks go from 0 to ", ranks - 1);
  return Compilation(loadIntoProcess, /*portable=*/false).forRank(program.impl(), binding, rank);
}

} // namespace shardroute
