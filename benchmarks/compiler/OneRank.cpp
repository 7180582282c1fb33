// Compiles one rank of a program, from text to machine code, and prints the milliseconds of CPU
// time that the process has then used.

#include "shardroute/JIT/OneRank.h"
#include "shardroute/Core/Errors.h"
#include "shardroute/Core/Layout.h"

#include <cstdlib>
#include <ctime>
#include <fstream>
#include <iostream>

namespace shardroute {
namespace {

Status run(const std::vector<std::string> &words) {
  constexpr size_t firstShape = 6;
  if (words.size() < firstShape)
    return invalidArgument("usage: compile-one-rank cpu|cuda|shared RANKS RANK STRATEGY vjp|no-vjp "
                           "PROGRAM SHAPE...");
  const jit::Target target{words[0] == "cuda" ? kDLCUDA : kDLCPU, words[0] == "shared"
                                                                      ? runtime::Sharing::Everything
                                                                      : runtime::Sharing::None};
  auto number = [&](size_t place) {
    return static_cast<int>(std::strtol(words[place].c_str(), nullptr, 10));
  };
  const CompileOptions options{.strategy = words[3],
                               .gradients = words[4] == "vjp" ? Gradients::Split : Gradients::None};
  std::vector<ArgumentShape> shapes;
  for (const std::string &word : std::span(words).subspan(firstShape)) {
    SHARDROUTE_TRY_VALUE(shape, parseShape(word));
    shapes.push_back(ArgumentShape::whole(shape));
  }
  SHARDROUTE_TRY_VALUE(program, Program::parse(concat(std::ifstream(words[5]).rdbuf())));
  SHARDROUTE_TRY(
      jit::compileOneRank(program, number(1), number(2), target, shapes, options).status());
  std::cout << 1e3 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC << "\n";
  return {};
}

} // namespace
} // namespace shardroute

int main(int argc, char **argv) try {
  const shardroute::Status status = shardroute::run({argv + 1, argv + argc});
  if (!status.ok())
    std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
} catch (const std::exception &error) {
  std::cerr << error.what() << "\n";
  return 1;
}
