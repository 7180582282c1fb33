// An archive is a sequence of 64-bit words in the machine's byte order. A list is its length and
// then its items; a string is its length and then its bytes.

#include "shardroute/Runtime/Plan/Archive.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/Runtime/World/Rank.h"

#include <cstring>

namespace shardroute {
namespace runtime {
namespace {

template <typename T>
concept Word = std::is_integral_v<T> || std::is_enum_v<T>;

/// Lists the fields of a struct once, for writing and for reading.
template <typename Stream, typename Value>
void visitFields(Stream &stream, Value &value) {
  using Type = std::remove_const_t<Value>;
  auto visit = [&](auto &...fields) { (stream.visit(fields), ...); };
  if constexpr (std::is_same_v<Type, TensorInfo>)
    visit(value.dtype.code, value.dtype.bits, value.dtype.lanes, value.shape, value.wholeShape,
          value.spans, value.present, value.invariant, value.donated, value.donor, value.adjointOf);
  else if constexpr (std::is_same_v<Type, Span>)
    visit(value.start, value.size);
  else if constexpr (std::is_same_v<Type, Placement>) {
    // A new field does not compile until it is named here. Open sizes have been bound by now.
    auto &[kind, dim, sizes, openSizes, reduction, root] = value;
    visit(kind, dim, sizes, reduction, root);
  } else if constexpr (std::is_same_v<Type, Sharding>)
    visit(value.placements, value.order);
  else if constexpr (std::is_same_v<Type, Resharding>)
    visit(value.mesh, value.shape, value.type, value.from, value.to, value.windows, value.fillBits,
          value.hasInterior);
  else if constexpr (std::is_same_v<Type, Window>)
    visit(value.dim, value.steps, value.stride, value.first, value.last);
  else if constexpr (std::is_same_v<Type, ScheduleEntry>)
    visit(value.text, value.axes);
  else if constexpr (std::is_same_v<Type, Code>) {
    visit(value.stateBytes, value.workspaceBytes, value.workspaceLimit, value.sharing,
          value.multiplies, value.sites, value.schedule, value.mesh, value.groups,
          value.reshardings, value.windowBytes, value.clearedBytes, value.ranksPerNode,
          value.statesNodes);
  } else if constexpr (std::is_same_v<Type, Archive::Rank>)
    visit(value.code, value.arguments, value.results);
  else
    visit(value.device, value.explanation, value.warnings, value.codes, value.ranks,
          value.argumentLayouts, value.resultLayouts);
}

struct Writer {
  template <Word T>
  void visit(const T &value) {
    auto word = static_cast<int64_t>(value);
    bytes.append(reinterpret_cast<const char *>(&word), sizeof(word));
  }
  void visit(const std::string &text) {
    visit(text.size());
    bytes += text;
  }
  void visit(const std::optional<Layout> &layout) {
    visit(layout.has_value());
    if (!layout)
      return;
    visit(layout->mesh());
    visit(layout->shape());
    visit(layout->sharding());
  }
  template <typename T>
  void visit(const std::vector<T> &items) {
    visit(items.size());
    for (const T &item : items)
      visit(item);
  }
  template <typename T>
  void visit(const T &value) {
    visitFields(*this, value);
  }

  std::string bytes;
};

/// Trusts its input, which was linked into the program.
struct Reader {
  int64_t next() {
    int64_t word = 0;
    std::memcpy(&word, std::exchange(bytes, bytes + sizeof(word)), sizeof(word));
    return word;
  }
  template <Word T>
  void visit(T &value) {
    value = static_cast<T>(next());
  }
  void visit(std::string &text) {
    int64_t length = next();
    text.assign(bytes, length);
    bytes += length;
  }
  void visit(std::optional<Layout> &layout) {
    if (next() == 0)
      return;
    Shape mesh, shape;
    Sharding sharding;
    visit(mesh);
    visit(shape);
    visit(sharding);
    layout = *Layout::create(mesh, shape, sharding);
  }
  template <typename T>
  void visit(std::vector<T> &items) {
    items.resize(next());
    for (T &item : items)
      visit(item);
  }
  template <typename T>
  void visit(T &value) {
    visitFields(*this, value);
  }

  const char *bytes;
};

const char *nameOf(DLDeviceType device) { return device == kDLCUDA ? "CUDA" : "the CPU"; }

Result<std::shared_ptr<RankProgram>> extract(const shardroute_compiled &compiled,
                                             const World &world) {
  if (compiled.version != archiveVersion)
    return invalidArgument("the object was compiled for version ", compiled.version,
                           " of the runtime's interface, but this runtime has version ",
                           archiveVersion, "; renew it with shard-run OLD.o --emit-object NEW.o");
  Archive archive{};
  Reader{compiled.archive}.visit(archive);
  if (std::ssize(archive.ranks) != world.size() || archive.device != world.device().device_type)
    return invalidArgument("the object was compiled for ", counted(archive.ranks.size(), "rank"),
                           " on ", nameOf(archive.device), ", but the world has ", world.size(),
                           " on ", nameOf(world.device().device_type));

  Archive::Rank &mine = archive.ranks[world.rank()];
  auto code = std::make_shared<Code>(std::move(archive.codes[mine.code]));
  code->prepare = compiled.functions[2 * mine.code];
  code->run = compiled.functions[2 * mine.code + 1];
  return std::make_shared<RankProgram>(
      RankProgram{.code = code,
                  .arguments = std::move(mine.arguments),
                  .results = std::move(mine.results),
                  .argumentLayouts = std::move(archive.argumentLayouts),
                  .resultLayouts = std::move(archive.resultLayouts),
                  .explanation = std::move(archive.explanation),
                  .warnings = std::move(archive.warnings)});
}

} // namespace

std::string Archive::encode() const {
  Writer writer;
  writer.visit(*this);
  return writer.bytes;
}

} // namespace runtime

Result<Executable> load(const World &world, const shardroute_compiled &compiled) {
  SHARDROUTE_TRY_VALUE(program, world.impl()->agree("load", runtime::extract(compiled, world)));
  return Executable(world, std::move(program));
}

} // namespace shardroute
