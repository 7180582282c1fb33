#include "ParserTraps.h"

#include "shardroute/Core/Errors.h"

using llvm::StringRef;

namespace shardroute {
namespace {

/// False if the text ends first, or the op does.
bool skipPast(Tokens &tokens, StringRef wanted) {
  for (StringRef token; !(token = tokens.next()).empty() && token != "outs";)
    if (token == wanted)
      return true;
  return false;
}

bool isFloat(StringRef type) { return type.starts_with('f') || type == "bf16" || type == "tf32"; }

bool isInteger(StringRef type) {
  unsigned bits = 0;
  return type.consume_front("i") && !type.getAsInteger(10, bits);
}

/// What `linalg.elementwise` needs of its inputs, or null if they have that.
const char *lackOf(StringRef kind, llvm::ArrayRef<StringRef> types) {
  if (kind == "select") {
    if (types.front() != "i1")
      return "a condition of i1";
    types = types.drop_front(types.size() > 1);
  }
  const StringRef type = types.front();
  if (!llvm::all_equal(types) || (!isFloat(type) && !isInteger(type)))
    return "integers or floats of one type";
  if (kind.ends_with("_unsigned") && isFloat(type))
    return "integers";
  if (type == "i1" && (kind == "sub" || kind == "div" || kind.ends_with("_unsigned")))
    return "more than one bit";
  return (types.size() == 1 || kind == "powf") && !isFloat(type) ? "floats" : nullptr;
}

} // namespace

StringRef ParserTraps::takeType(Tokens &tokens) const {
  StringRef last = tokens.next();
  for (int64_t depth = 0; !last.empty() && (depth > 0 || tokens.continueWith({"<"}));) {
    const StringRef token = tokens.next();
    depth += (token == "<") - (token == ">");
    if (token == "complex" || token.ends_with("xcomplex"))
      return "complex";
    last = token == ">" ? last : token;
  }
  if (last.starts_with('!'))
    return elementsOfAlias.lookup(last);
  return last.ends_with("index") ? "index" : last.substr(last.rfind('x') + 1);
}

// Where the named ops report a wrong type, this one builds its body from a null value.
std::optional<std::string> ParserTraps::screenElementwise(Tokens tokens) const {
  if (!skipPast(tokens, "<"))
    return std::nullopt;
  const StringRef kind = tokens.next();
  if (!skipPast(tokens, "ins") || !skipPast(tokens, ":"))
    return std::nullopt;
  llvm::SmallVector<StringRef> types;
  do
    types.push_back(takeType(tokens));
  while (tokens.next() == ",");
  const char *lack = llvm::is_contained(types, "") ? nullptr : lackOf(kind, types);
  if (!lack)
    return std::nullopt;
  return concat("linalg.elementwise of kind ", kind.str(), " takes ", llvm::join(types, ", "),
                ", but needs ", lack);
}

std::optional<ParserTraps::Trap> ParserTraps::add(StringRef token, const Tokens &following) {
  if (token.starts_with('!') && following.continueWith({"="})) {
    Tokens definition = following;
    definition.next();
    const StringRef elements = takeType(definition);
    elementsOfAlias[token] = elements;
  } else if (token == "linalg.elementwise") {
    if (std::optional<std::string> message = screenElementwise(following))
      return Trap{token, std::move(*message)};
  } else if (token.trim('"') == "linalg.transpose") {
    transpose = token;
  } else if (token == "permutation" && !transpose.empty()) {
    // Its verifier takes the largest number in the list.
    if (following.continueWith({"=", "[", "]"}) ||
        following.continueWith({"=", "array", "<", "i64", ">"}))
      return Trap{transpose, emptyTransposeMessage};
    transpose = {};
  }
  return std::nullopt;
}

} // namespace shardroute
