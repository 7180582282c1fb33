#include "Check.h"

#include "Runs.h"
#include "shardroute/JIT/Reference.h"
#include "shardroute/JIT/Source.h"

#include <llvm/ADT/APFloat.h>

#include <cmath>
#include <cstring>
#include <iomanip>

namespace shardroute::tool {
namespace {

struct WholeTensor {
  ElementType type;
  Shape shape;
  std::string bytes;

  DLTensor view() {
    return {bytes.data(),
            {kDLCPU, 0},
            static_cast<int>(shape.size()),
            toDLPack(type),
            shape.data(),
            nullptr,
            0};
  }

  template <typename T>
  T load(int64_t i) const {
    T value{};
    std::memcpy(&value, &bytes[i * sizeof(T)], sizeof(T));
    return value;
  }

  /// Exact, but a complex number gives its real part, and an 8-bit float its bits.
  long double at(int64_t i) const {
    switch (type) {
    case ElementType::I1:
    case ElementType::I8:
      return load<int8_t>(i);
    case ElementType::I16:
      return load<int16_t>(i);
    case ElementType::I32:
      return load<int32_t>(i);
    case ElementType::I64:
      return load<int64_t>(i);
    case ElementType::F16:
    case ElementType::BF16:
      return llvm::APFloat(type == ElementType::F16 ? llvm::APFloat::IEEEhalf()
                                                    : llvm::APFloat::BFloat(),
                           llvm::APInt(16, load<uint16_t>(i)))
          .convertToFloat();
    case ElementType::F32:
      return load<float>(i);
    case ElementType::F64:
      return load<double>(i);
    case ElementType::U8:
    case ElementType::F8E4M3FN:
    case ElementType::F8E5M2:
      return load<uint8_t>(i);
    case ElementType::U16:
      return load<uint16_t>(i);
    case ElementType::U32:
      return load<uint32_t>(i);
    case ElementType::U64:
      return load<uint64_t>(i);
    case ElementType::C64:
      return load<float>(2 * i);
    case ElementType::C128:
      return load<double>(2 * i);
    }
    return 0;
  }
};

/// What another order of summation may change, relative to the largest finite value.
long double toleranceOf(ElementType type) {
  return type == ElementType::F64   ? 1e-12
         : type == ElementType::F32 ? 1e-4
         : type == ElementType::F16 ? 2e-3
                                    : 2e-2;
}

/// The distance between the type's smallest numbers.
long double finestStepOf(ElementType type) {
  return type == ElementType::F64   ? 0x1p-1074
         : type == ElementType::F32 ? 0x1p-149
         : type == ElementType::F16 ? 0x1p-24
                                    : 0x1p-133;
}

long double largestFinite(const WholeTensor &tensor) {
  long double largest = 0;
  for (int64_t i = 0, count = product(tensor.shape); i < count; ++i)
    largest = std::isfinite(tensor.at(i)) ? std::max(largest, std::abs(tensor.at(i))) : largest;
  return largest;
}

/// The largest difference, relative to `scale`. Fails if it is more than allowed.
Result<double> compare(const WholeTensor &got, const WholeTensor &want, long double scale,
                       bool reordersSums) {
  const int64_t count = product(want.shape), width = byteWidth(want.type);
  long double worst = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (std::memcmp(&got.bytes[i * width], &want.bytes[i * width], width) == 0)
      continue;
    long double error = std::abs(got.at(i) - want.at(i));
    // A GPU's conversions give one NaN for all.
    if (isFloat(want.type) && std::isnan(got.at(i)) && std::isnan(want.at(i)))
      continue;
    bool close = error <= toleranceOf(want.type) * scale + finestStepOf(want.type);
    if (!reordersSums || !isFloat(want.type) || !close)
      return invalidArgument(std::setprecision(19), "has ", got.at(i), " at ",
                             listToString(unflatten(i, want.shape)),
                             ", but the unsharded program gives ", want.at(i));
    worst = error > 0 ? std::max(worst, error / scale) : worst;
  }
  return static_cast<double>(worst);
}

Result<std::vector<WholeTensor>> assembleAll(runtime::Rank &rank,
                                             const std::vector<LocalTensor> &tensors) {
  std::vector<WholeTensor> wholes;
  for (const LocalTensor &tensor : tensors) {
    SHARDROUTE_TRY_VALUE(bytes, assembleOnRankZero(rank, tensor));
    wholes.push_back({tensor.type(), tensor.info().wholeShape, std::move(bytes)});
  }
  return wholes;
}

/// Overwrites `results` with those of the unsharded program.
Status runReference(const Program &program, int ranks, const CompileOptions &options,
                    std::vector<WholeTensor> &arguments, std::vector<WholeTensor> &results) {
  std::vector<Shape> shapes;
  std::vector<DLTensor> inputs, outputs;
  for (WholeTensor &argument : arguments) {
    shapes.push_back(argument.shape);
    inputs.push_back(argument.view());
  }
  shapes.resize(program.impl().arguments.size());
  std::ranges::transform(results, std::back_inserter(outputs), &WholeTensor::view);
  SHARDROUTE_TRY_VALUE(worlds, makeThreadWorlds(1));
  SHARDROUTE_TRY_VALUE(reference,
                       jit::compileReference(worlds[0], program, ranks, shapes, options));
  SHARDROUTE_TRY_VALUE(plan, reference.prepare());
  return plan.run(inputs, outputs);
}

Result<std::string> judge(const Program &program, int ranks, const CompileOptions &options,
                          bool hasTerms, std::vector<WholeTensor> &arguments,
                          const std::vector<WholeTensor> &results) {
  std::vector<WholeTensor> wanted;
  wanted.reserve(results.size());
  for (const WholeTensor &result : results)
    wanted.push_back({result.type, result.shape, std::string(result.bytes.size(), '\0')});
  SHARDROUTE_TRY(runReference(program, ranks, options, arguments, wanted));

  const bool reordersSums =
      program.impl().sumsFloats || options.gradients != Gradients::None || hasTerms;
  std::optional<double> worst;
  for (size_t number = 0; number < results.size(); ++number) {
    if (results[number].bytes == wanted[number].bytes)
      continue;
    // Sums that cancel are small, but their rounding errors are as large as their terms'.
    const std::vector<jit::Parameter> &declared = program.impl().results;
    const bool mayCancel = hasTerms || number >= declared.size() || declared[number].mayCancel;
    long double scale = largestFinite(wanted[number]);
    for (const WholeTensor &argument : arguments)
      if (mayCancel && argument.type == wanted[number].type)
        scale = std::max(scale, largestFinite(argument));
    Result<double> error = compare(results[number], wanted[number], scale, reordersSums);
    SHARDROUTE_TRY(withContext(concat("check failed: result ", number), error.status()));
    worst = std::max(worst.value_or(0), *error);
  }
  if (!worst)
    return std::string("check passed: the results have the same bits as the unsharded program's");
  return concat("check passed: float sums differ from the unsharded program's by at most ", *worst,
                " of the largest value");
}

} // namespace

Result<std::string> checkAgainstUnsharded(runtime::Rank &rank, const Program &program,
                                          const CompileOptions &options,
                                          const std::vector<LocalTensor> &arguments,
                                          const std::vector<LocalTensor> &results) {
  for (size_t number = 0; number < results.size(); ++number)
    SHARDROUTE_TRY(requireEqualReplicas(
        rank, results[number], concat("check failed: result ", number), "it is replicated"));
  SHARDROUTE_TRY_VALUE(wholeArguments, assembleAll(rank, arguments));
  SHARDROUTE_TRY_VALUE(wholeResults, assembleAll(rank, results));
  auto isPartial = [](const LocalTensor &tensor) { return tensor.layout()->isPartial(); };
  const bool hasTerms =
      std::ranges::any_of(arguments, isPartial) || std::ranges::any_of(results, isPartial);
  return rank.agree("check", rank.rank() == 0 ? judge(program, rank.size(), options, hasTerms,
                                                      wholeArguments, wholeResults)
                                              : std::string());
}

} // namespace shardroute::tool
