#include "Signature.h"

#include "shardroute/Core/Errors.h"

namespace shardroute::tool {
namespace {

std::vector<ElementType> typesOf(const std::vector<jit::Parameter> &written,
                                 const std::vector<jit::Parameter> &opposite, Gradients gradients) {
  std::vector<ElementType> types;
  types.reserve(written.size() + opposite.size());
  for (const jit::Parameter &parameter : written)
    types.push_back(parameter.type);
  for (const jit::Parameter &primal : opposite)
    if (gradients != Gradients::None && isFloat(primal.type) && !primal.noGradient)
      types.push_back(primal.type);
  return types;
}

std::string andAdjoints(size_t count, const char *noun) {
  return count == 0 ? "" : concat(", and with --vjp ", counted(count, noun));
}

} // namespace

Signature::Signature(const jit::Source &source, Gradients gradients)
    : inputTypes(typesOf(source.arguments, source.results, gradients)),
      outputTypes(typesOf(source.results, source.arguments, gradients)), source(source) {}

Status Signature::verifyInputCount(size_t files) const {
  if (files == inputTypes.size())
    return {};
  return invalidArgument("got ", counted(files, "--input file"), ", but @", source.entry, " has ",
                         counted(source.arguments.size(), "argument"),
                         andAdjoints(inputTypes.size() - source.arguments.size(), "cotangent"));
}

Status Signature::verifyOutputCount(size_t files) const {
  if (files == outputTypes.size())
    return {};
  return invalidArgument("got ", counted(files, "--output file"), ", but @", source.entry, " has ",
                         counted(source.results.size(), "result"),
                         andAdjoints(outputTypes.size() - source.results.size(), "gradient"));
}

} // namespace shardroute::tool
