#include "Runtime/Plan/Lookup.h"

#include "shardroute/Runtime/Plan/Calls.h"

#include <array>

namespace shardroute::runtime {
namespace {

constexpr int64_t mostRanks = 8, count = Lookup::positions, slotBytes = 4;
constexpr int64_t rowBytes = Lookup::width * sizeof(float);

/// The workspace is cut into regions that each fit any temporary, then the kernels' scratch.
constexpr int64_t regionBytes = alignBuffer(mostRanks * count * rowBytes);
enum Region : uint8_t { Requests, Asked, Owners, Faults, Outgoing, Incoming, Order, Scratch };

SortParams sortParams(int64_t ranks) { return {ranks * count, Lookup::rowsPerRank, slotBytes, 1}; }

AccumulateParams sumParams(int64_t ranks) {
  return {1, Lookup::rowsPerRank, ranks * count, Lookup::width, slotBytes, ElementType::F32, 1};
}

void allToAll(CallContext *context, int64_t blockBytes, const std::byte *from, std::byte *to) {
  const int64_t ranks = context->rank.size();
  const Slab blocks{1, ranks, blockBytes};
  struct {
    MoveParams params;
    std::array<int64_t, 2 * (mostRanks + 1)> bounds;
  } call{{CollectiveKind::AllToAll, MoveParams::Target::OtherDim, blocks, blocks}};
  for (int64_t i = 0; i < 2 * (ranks + 1); ++i)
    call.bounds[i] = i % (ranks + 1);
  shardroute_rt_move(context, &call.params, from, to, nullptr);
}

void runLookup(CallContext *context, void *const *buffers) {
  void *table = buffers[0], *index = buffers[1], *rows = buffers[2], *updated = buffers[3];
  auto at = [&](Region region) {
    return static_cast<std::byte *>(buffers[4]) + region * regionBytes;
  };
  const int64_t ranks = context->rank.size(), extent = ranks * Lookup::rowsPerRank;
  auto *owners = reinterpret_cast<int32_t *>(at(Owners));
  auto *faults = reinterpret_cast<RouteFaults *>(at(Faults));

  struct {
    RouteCall call;
    std::array<int64_t, mostRanks + 1> bounds;
  } route{{{count, sizeof(int64_t), slotBytes, extent, 0, 0}, ranks}};
  for (int64_t rank = 0; rank <= ranks; ++rank)
    route.bounds[rank] = rank * Lookup::rowsPerRank;
  const CheckParams check{1, extent, 0};
  shardroute_rt_route(context, &route.call, index, at(Requests), owners, faults);
  shardroute_rt_check(context, &check, faults);
  allToAll(context, count * slotBytes, at(Requests), at(Asked));

  const RowsParams answer{1, Lookup::rowsPerRank, ranks * count, rowBytes, slotBytes, 1, 0, 0};
  const RowsParams pick{1, ranks, count, rowBytes, sizeof(int32_t), 1, 1, 1};
  shardroute_rt_take(context, &answer, table, at(Asked), at(Outgoing));
  allToAll(context, count * rowBytes, at(Outgoing), at(Incoming));
  shardroute_rt_take(context, &pick, at(Incoming), owners, rows);

  const CopyParams whole = CopyParams::contiguous(Lookup::rowsPerRank * rowBytes);
  const SortParams sort = sortParams(ranks);
  const AccumulateParams sum = sumParams(ranks);
  shardroute_rt_put(context, &pick, rows, owners, at(Outgoing));
  allToAll(context, count * rowBytes, at(Outgoing), at(Incoming));
  shardroute_rt_copy(context, &whole, table, updated);
  shardroute_rt_sort(context, &sort, at(Asked), at(Order), at(Scratch));
  shardroute_rt_accumulate(context, &sum, updated, at(Order), at(Incoming), at(Scratch));
}

constexpr int64_t roomyExtra = 100'000;

/// The parameters of both calls, each with its tables.
struct NodeCalls {
  template <typename Params>
  struct Call {
    Params params;
    std::array<int64_t, 4 * (mostRanks + 1)> tables;
  };

  NodeCalls(int64_t ranks, int64_t perNode, int64_t extraRoom) {
    const int64_t nodes = ranks / perNode, nodeRows = perNode * Lookup::rowsPerRank;
    int64_t *next = take.tables.data();
    for (auto [parts, size] : {std::pair(perNode, Lookup::rowsPerRank),
                               {nodes, nodeRows},
                               {nodes, count},
                               {nodes, count}})
      for (int64_t part = 0; part <= parts; ++part)
        *next++ = part * size;
    const NodeRoute route{{{count, sizeof(int64_t), slotBytes, ranks * Lookup::rowsPerRank}, 1, 0},
                          perNode,
                          nodes * count + extraRoom};
    take.params = {route, 1, rowBytes};
    add = {{route, sumParams(1)}, take.tables};
  }

  Call<NodeTakeParams> take{};
  Call<NodeAddParams> add{};
};

void runOnNodes(CallContext *context, void *const *buffers, int64_t perNode, int64_t extraRoom) {
  void *table = buffers[0], *index = buffers[1], *rows = buffers[2], *updated = buffers[3];
  auto *scratch = static_cast<std::byte *>(buffers[4]);
  const NodeCalls calls(context->rank.size(), perNode, extraRoom);
  const CopyParams whole = CopyParams::contiguous(Lookup::rowsPerRank * rowBytes);
  shardroute_rt_node_take(context, &calls.take.params, table, index, rows, scratch);
  shardroute_rt_copy(context, &whole, table, updated);
  shardroute_rt_node_add(context, &calls.add.params, updated, index, rows, scratch);
}

template <int PerNode>
EntryPoint entryFor(bool isRoomy) {
  if (isRoomy)
    return [](CallContext *context, void *const *buffers) {
      runOnNodes(context, buffers, PerNode, roomyExtra);
    };
  return
      [](CallContext *context, void *const *buffers) { runOnNodes(context, buffers, PerNode, 0); };
}

Executable withSignature(World &world, const Code &code) {
  constexpr int64_t rows = Lookup::rowsPerRank, width = Lookup::width;
  const DLDataType f32 = toDLPack(ElementType::F32), i64 = toDLPack(ElementType::I64);
  const RankProgram program{
      std::make_shared<Code>(code),
      {{.dtype = f32, .shape = {rows, width}, .donated = true}, {i64, {count}}},
      {{f32, {count, width}}, {.dtype = f32, .shape = {rows, width}, .donor = 0}}};
  return {world, std::make_shared<RankProgram>(program)};
}

std::vector<float> firstValuesOf(int64_t row, int64_t times = 1) {
  std::vector<float> values(Lookup::width);
  for (int64_t column = 0; column < Lookup::width; ++column)
    values[column] = static_cast<float>(times * (row * 10 + column));
  return values;
}

void append(std::vector<float> &to, const std::vector<float> &values) {
  to.insert(to.end(), values.begin(), values.end());
}

} // namespace

Executable executableOf(World &world, Code code) {
  return {world,
          std::make_shared<RankProgram>(RankProgram{std::make_shared<Code>(std::move(code))})};
}

Executable Lookup::compile(World &world) {
  const DLDeviceType device = world.device().device_type;
  Code code{
      .run = runLookup, .sites = {"lookup"}, .schedule = {{"requests"}, {"rows"}, {"updates"}}};
  code.workspaceBytes =
      Scratch * regionBytes + std::max(scratchBytes(device, sortParams(world.size())),
                                       scratchBytes(device, sumParams(world.size())));
  return withSignature(world, code);
}

Executable Lookup::compileForNodes(World &world, int perNode, bool isRoomy) {
  const std::array entries = {entryFor<2>, entryFor<3>, entryFor<4>, entryFor<5>};
  const NodeCalls calls(world.size(), perNode, isRoomy ? roomyExtra : 0);
  const int64_t *tables = calls.take.tables.data();
  const NodeMemory take = gpuNodeMemory(calls.take.params, world.rank(), world.size(), tables);
  const NodeMemory add = gpuNodeMemory(calls.add.params, world.rank(), world.size(), tables);
  return withSignature(world, {.run = entries.at(perNode - 2)(isRoomy),
                               .workspaceBytes = std::max(take.scratchBytes, add.scratchBytes),
                               .windowBytes = std::max(take.windowBytes, add.windowBytes),
                               .clearedBytes = take.clearedBytes,
                               .ranksPerNode = perNode,
                               .statesNodes = true,
                               .sites = {"lookup"}});
}

Traffic Lookup::traffic(int ranks) { return {3, (ranks - 1) * count * (slotBytes + 2 * rowBytes)}; }

Lookup::Lookup(World &world, int round)
    : world_(world), device_(world.impl()->device()), table_(device_, rowsPerRank * width),
      rows_(device_, positions * width), index_(device_, positions) {
  load(round);
}

int64_t Lookup::rowAskedFor(int rank, int64_t entry) const {
  return (rank * int64_t{7} + entry * entry + round_ * (entry + 1)) % (world_.size() * rowsPerRank);
}

void Lookup::load(int round) {
  round_ = round;
  std::vector<float> table;
  for (int64_t row = 0; row < rowsPerRank; ++row)
    append(table, firstValuesOf(world_.rank() * rowsPerRank + row));
  std::vector<int64_t> index(positions);
  for (int64_t entry = 0; entry < positions; ++entry)
    index[entry] = rowAskedFor(world_.rank(), entry) - entry % 2 * world_.size() * rowsPerRank;
  table_.write(table);
  index_.write(index);
}

void Lookup::setFirstPosition(int64_t position) { index_.write({position}); }

Status Lookup::runWith(Plan &plan, int64_t indexExtent) {
  std::array<int64_t, 2> tableShape = {rowsPerRank, width}, rowsShape = {positions, width};
  const DLDataType f32 = toDLPack(ElementType::F32), i64 = toDLPack(ElementType::I64);
  const DLTensor table{table_.data(), world_.device(), 2, f32, tableShape.data()};
  const DLTensor index{index_.data(), world_.device(), 1, i64, &indexExtent};
  const DLTensor rows{rows_.data(), world_.device(), 2, f32, rowsShape.data()};
  return plan.run(std::array{table, index}, std::array{rows, table});
}

Status Lookup::run(Plan &plan) { return runWith(plan, positions); }

Status Lookup::runWithWrongShape(Plan &plan) { return runWith(plan, positions - 1); }

void Lookup::expectResults() const {
  std::vector<float> rows, table;
  std::vector<int64_t> requests(world_.size() * rowsPerRank);
  for (int64_t entry = 0; entry < positions; ++entry) {
    append(rows, firstValuesOf(rowAskedFor(world_.rank(), entry)));
    for (int rank = 0; rank < world_.size(); ++rank)
      ++requests[rowAskedFor(rank, entry)];
  }
  for (int64_t row = world_.rank() * rowsPerRank; row < (world_.rank() + 1) * rowsPerRank; ++row)
    append(table, firstValuesOf(row, 1 + requests[row]));
  EXPECT_EQ(rows_.read(), rows) << "round " << round_;
  EXPECT_EQ(table_.read(), table) << "round " << round_;
}

} // namespace shardroute::runtime
