#include "shardroute/JIT/Lookup.h"

#include "Binding.h"
#include "LookupRoutes.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Dialect/Queries.h"

namespace shardroute::jit {
namespace {

using namespace runtime;

struct Scripts {
  Script forward, backward;
};

template <Script Scripts::*Function>
void enter(CallContext *context, void *const *buffers) {
  (static_cast<const Scripts *>(ownerOfCode(*context))->*Function).run(context, buffers);
}

Status verifyLookup(const Lookup &lookup, const World &world) {
  const int64_t rank = world.rank(), ranks = world.size();
  if (std::ssize(lookup.rows) != ranks || std::ssize(lookup.requests) != ranks || lookup.dim < 0 ||
      lookup.dim >= std::ssize(lookup.tableShape) ||
      lookup.tableShape[lookup.dim] != lookup.rows[rank] ||
      product(lookup.indexShape) != lookup.requests[rank])
    return invalidArgument(lookup.name, " has the shapes ", listToString(lookup.tableShape),
                           " and ", listToString(lookup.indexShape),
                           ", which do not fit the ranks' rows ", listToString(lookup.rows),
                           " and requests ", listToString(lookup.requests));
  const bool sums = lookup.combiner.value_or(Reduction::Sum) == Reduction::Sum;
  if (lookup.combiner && lookup.type >= (sums ? ElementType::F8E4M3FN : ElementType::U8))
    return invalidArgument(lookup.name, " takes the ", toString(*lookup.combiner), " of ",
                           toString(lookup.type),
                           ", but needs signless integers, f16, bf16, f32 or f64");
  if ((lookup.wantsTableGradient || lookup.wantsUpdatesGradient) &&
      (!sums || !isFloat(lookup.type)))
    return invalidArgument(lookup.name,
                           " wants a gradient, but only gathers and sums of floats have one here");
  // As for a compiled op, this keeps the sizes of scratch memory from overflowing.
  Shape largest = lookup.tableShape;
  largest[lookup.dim] = std::max(std::ranges::max(lookup.rows), std::ranges::max(lookup.requests));
  largest.push_back(ranks);
  return withContext(lookup.name, countElements(largest).status());
}

class Assembler {
public:
  Assembler(const World &world, const Lookup &lookup)
      : lookup(lookup), isWrite(lookup.combiner.has_value()),
        gradients(int{lookup.wantsTableGradient} + int{lookup.wantsUpdatesGradient}) {
    const Target target = targetOf(*world.impl());
    reader = routeAmongRanks(lookup, world.rank(), target, *code);
    writer = lookup.sharesIndex ? localRoute(lookup, world.rank(), target.device) : reader;
    code->mesh = {world.size()};
  }

  std::shared_ptr<RankProgram> assemble() {
    // The buffers are the inputs, the result, a residual if there are gradients, and the workspace.
    const size_t inputs = isWrite ? 3 : 2;
    const Address table{0}, index{1}, updates{2}, result{inputs};
    auto scripts =
        std::make_shared<Scripts>(Script(inputs + (gradients ? 2 : 1)), Script(2 + gradients));
    Script &forward = scripts->forward;
    const bool reads = !isWrite || lookup.wantsUpdatesGradient,
               writes = isWrite || lookup.wantsTableGradient;
    PartOffsets parts;
    const int64_t toRead = parts.add(reads || writer == reader ? reader->bytes() : 0);
    const int64_t toWrite = writer == reader ? toRead : parts.add(writes ? writer->bytes() : 0);
    const Address routes = gradients ? Address{inputs + 1} : forward.keep(parts.bytes());
    const Address order = forward.keep(isWrite ? writer->orderBytes() : 0);
    if (reads)
      reader->find(forward, index, routes + toRead);
    if (writes && (!reads || writer != reader))
      writer->find(forward, index, routes + toWrite);
    if (isWrite) {
      forward.copy(tableBytes(), table, result);
      writer->write(forward, routes + toWrite, order, updates, result, /*fresh=*/false);
    } else {
      reader->read(forward, routes + toRead, table, result);
    }
    if (gradients) {
      addBackward(scripts->backward, toRead, toWrite);
      code->backward = enter<&Scripts::backward>;
      code->residualBytes = {parts.bytes()};
    }
    code->run = enter<&Scripts::forward>;
    code->workspaceBytes = std::max(forward.workspaceBytes(), scripts->backward.workspaceBytes());
    code->owner = std::move(scripts);
    return describe();
  }

private:
  int64_t tableBytes() const { return product(lookup.tableShape) * byteWidth(lookup.type); }

  void addBackward(Script &script, int64_t toRead, int64_t toWrite) {
    const Address cotangent{0}, routes{1}, firstGradient{2}, lastGradient{1 + gradients};
    if (!isWrite)
      return writer->write(script, routes + toWrite, script.keep(writer->orderBytes()), cotangent,
                           firstGradient,
                           /*fresh=*/true);
    if (lookup.wantsTableGradient)
      script.copy(tableBytes(), cotangent, firstGradient);
    if (lookup.wantsUpdatesGradient)
      reader->read(script, routes + toRead, cotangent, lastGradient);
  }

  static TensorInfo infoOf(ElementType type, const Shape &shape, int adjointOf = -1) {
    return {.dtype = toDLPack(type),
            .shape = shape,
            .wholeShape = shape,
            .spans = Part::whole(shape).dims,
            .adjointOf = adjointOf};
  }

  std::shared_ptr<RankProgram> describe() {
    Shape ofRows = lookup.tableShape, whole = lookup.tableShape;
    ofRows.insert(ofRows.erase(ofRows.begin() + lookup.dim), lookup.indexShape.begin(),
                  lookup.indexShape.end());
    whole[lookup.dim] = total(lookup.rows);
    const Shape &ofResult = isWrite ? lookup.tableShape : ofRows;
    auto program = std::make_shared<RankProgram>();
    program->arguments = {infoOf(lookup.type, lookup.tableShape),
                          infoOf(lookup.indexType, lookup.indexShape)};
    program->results = {infoOf(lookup.type, ofResult)};
    program->arguments[0].donated = lookup.donatesTable;
    program->results[0].donor = lookup.donatesTable ? 0 : -1;
    if (isWrite)
      program->arguments.push_back(infoOf(lookup.type, ofRows));
    if (gradients)
      program->arguments.push_back(infoOf(lookup.type, ofResult, 0));
    if (lookup.wantsTableGradient)
      program->results.push_back(infoOf(lookup.type, lookup.tableShape, 0));
    if (lookup.wantsUpdatesGradient)
      program->results.push_back(infoOf(lookup.type, ofRows, 2));
    program->argumentLayouts.resize(program->arguments.size());
    program->resultLayouts.resize(program->results.size());
    program->explanation =
        concat(lookup.name, ": rows travel by the strategy ", (isWrite ? writer : reader)->name(),
               ", which needs nothing compiled\n");

    code->sites = {lookup.name};
    code->schedule = {{concat(lookup.name, " in ", toString(lookup.type), " ", listToString(whole),
                              " along ", lookup.dim, "\nrows ", listToString(lookup.rows),
                              "\nrequests ", listToString(lookup.requests))}};
    program->code = code;
    return program;
  }

  const Lookup &lookup;
  bool isWrite;
  size_t gradients;
  std::shared_ptr<Code> code = std::make_shared<Code>();
  std::shared_ptr<LookupRoute> reader, writer;
};

} // namespace

Result<Executable> assembleLookup(const World &world, const Lookup &lookup) {
  SHARDROUTE_TRY(verifyLookup(lookup, world));
  return Executable(world, Assembler(world, lookup).assemble());
}

} // namespace shardroute::jit
