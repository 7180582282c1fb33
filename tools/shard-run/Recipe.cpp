#include "Recipe.h"

#include "shardroute/Core/Errors.h"
#include "shardroute/JIT/ObjectFile.h"

#include <llvm/Object/ObjectFile.h>

namespace shardroute::tool {
namespace {

Result<Recipe> decode(llvm::StringRef bytes, const std::string &path) {
  Recipe recipe;
  while (bytes.contains('\0')) {
    auto [word, rest] = bytes.split('\0');
    if (word.empty()) {
      recipe.program = rest;
      return recipe;
    }
    recipe.words.push_back(word.str());
    bytes = rest;
  }
  return invalidArgument(path, ": the section ", jit::recipeSection, " ends before its program");
}

} // namespace

std::string Recipe::encode() const {
  std::string bytes;
  for (const std::string &word : words)
    if (!word.empty())
      bytes += word + '\0';
  return bytes + '\0' + program;
}

Result<Recipe> Recipe::ofObject(const std::string &path) {
  auto object = llvm::object::ObjectFile::createObjectFile(path);
  if (!object)
    return invalidArgument(path, ": cannot open as an object: ", toString(object.takeError()));
  for (const llvm::object::SectionRef &section : object->getBinary()->sections()) {
    if (llvm::expectedToOptional(section.getName()) != jit::recipeSection)
      continue;
    if (std::optional<llvm::StringRef> bytes = llvm::expectedToOptional(section.getContents()))
      return decode(*bytes, path);
  }
  return invalidArgument(path, ": has no section ", jit::recipeSection,
                         ", but must be an object as --emit-object wrote it");
}

} // namespace shardroute::tool
