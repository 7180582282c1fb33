// MLIR's server has no hook before it parses, but it reads `stdin`, which glibc lets us replace.

#include "Screening.h"

#include "shardroute/Dialect/ProgramText.h"

#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/JSON.h>

#include <cstdio>

namespace json = llvm::json;

namespace shardroute::tool {
namespace {

void publish(llvm::StringRef uri, const TextFault &fault) {
  const json::Value place = json::Object{{"line", fault.line - 1}, {"character", fault.column - 1}};
  const json::Value error = json::Object{{"range", json::Object{{"start", place}, {"end", place}}},
                                         {"severity", 1},
                                         {"source", "mlir"},
                                         {"message", fault.message}};
  const std::string body = llvm::formatv(
      "{0}", json::Value(json::Object{
                 {"jsonrpc", "2.0"},
                 {"method", "textDocument/publishDiagnostics"},
                 {"params", json::Object{{"uri", uri}, {"diagnostics", json::Array{error}}}}}));
  llvm::outs() << "Content-Length: " << body.size() << "\r\n\r\n" << body;
  llvm::outs().flush();
}

/// Answers a message that opens or changes a document, if its text has a fault.
bool refuse(llvm::StringRef body) {
  std::optional<json::Value> message = llvm::expectedToOptional(json::parse(body));
  const json::Object *fields = message ? message->getAsObject() : nullptr;
  const json::Object *params = fields ? fields->getObject("params") : nullptr;
  const json::Object *document = params ? params->getObject("textDocument") : nullptr;
  if (!document)
    return false;
  // The server asks for the whole text with each change.
  const json::Array *changes = params->getArray("contentChanges");
  const json::Object *draft =
      changes && !changes->empty() ? changes->back().getAsObject() : document;
  std::optional<TextFault> fault =
      screenProgram(draft ? draft->getString("text").value_or("") : "");
  if (fault)
    publish(document->getString("uri").value_or(""), *fault);
  return fault.has_value();
}

class ScreenedInput {
public:
  explicit ScreenedInput(FILE *source) : source(source) {}

  /// Never waits for more than one message that passes.
  size_t read(char *out, size_t bytes) {
    while (delivered == passed.size() && !std::feof(source) && !std::ferror(source))
      advance();
    const size_t count = passed.copy(out, bytes, delivered);
    delivered += count;
    return count;
  }

private:
  std::string readLine() {
    std::string line;
    for (int byte = 0; !line.ends_with('\n') && (byte = std::getc(source)) != EOF;)
      line += static_cast<char>(byte);
    return line;
  }

  /// Reads one message. Whatever else there is passes line by line, for the server to judge.
  void advance() {
    delivered = 0;
    passed = readLine();
    llvm::StringRef field = passed;
    size_t length = 0;
    // The server refuses a longer message unread.
    constexpr size_t maxLength = size_t{1} << 30;
    if (!field.consume_front("Content-Length: ") || field.trim().getAsInteger(10, length) ||
        length > maxLength)
      return;
    for (std::string line = passed; !llvm::StringRef(line).trim().empty();)
      passed += line = readLine();
    std::string body(length, '\0');
    body.resize(std::fread(body.data(), 1, length, source));
    passed = refuse(body) ? "" : passed + body;
  }

  FILE *source;
  std::string passed;
  size_t delivered = 0;
};

} // namespace

void screenStandardInput() {
  static ScreenedInput input(stdin);
  auto read = [](void *, char *out, size_t bytes) -> ssize_t {
    return static_cast<ssize_t>(input.read(out, bytes));
  };
  if (FILE *screened = fopencookie(nullptr, "r", {.read = read}))
    stdin = screened;
}

} // namespace shardroute::tool
