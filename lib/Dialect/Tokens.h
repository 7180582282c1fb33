// A program's text as tokens, for checks that must come before MLIR's parser.
#pragma once

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace shardroute {

/// Cuts text into words, strings and punctuation, and leaves out comments.
class Tokens {
public:
  explicit Tokens(llvm::StringRef text) : rest(text) {}

  /// Empty at the end.
  llvm::StringRef next() {
    while ((rest = rest.ltrim()).starts_with("//"))
      rest = rest.substr(rest.find_first_of("\r\n"));
    const llvm::StringRef token = rest.take_front(nextLength());
    rest = rest.drop_front(token.size());
    return token;
  }

  bool continueWith(std::initializer_list<llvm::StringRef> wanted) const {
    Tokens ahead = *this;
    return llvm::all_of(wanted, [&](llvm::StringRef token) { return ahead.next() == token; });
  }

private:
  size_t nextLength() const {
    if (rest.starts_with("->") || rest.starts_with("<=") || rest.starts_with(">="))
      return 2;
    if (rest.starts_with('"')) {
      size_t end = 1;
      while (end < rest.size() && rest[end] != '"' && rest[end] != '\n')
        end += rest[end] == '\\' ? 2 : 1;
      return end + 1;
    }
    auto inWord = [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '$'; };
    const bool isName = rest.starts_with('#') || rest.starts_with('!');
    return isName || (!rest.empty() && inWord(rest.front())) ? rest.find_if_not(inWord, 1) : 1;
  }

  llvm::StringRef rest;
};

} // namespace shardroute
