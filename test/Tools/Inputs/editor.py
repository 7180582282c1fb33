"""Talks to shard-lsp-server as an editor does, and prints what it learns.

Usage: editor.py PROGRAM.mlir. A line of the program that ends in `// hover TEXT`, `// definition
TEXT` or `// completion TEXT` asks for that at the end of TEXT. `editor.py --type PROGRAM.mlir`
instead sends the program as it grows under the user's hands, and completes at its end each time.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

DOCUMENT = {"uri": "file:///program.mlir"}


class Editor:
    def __init__(self):
        self.server = subprocess.Popen(
            ["shard-lsp-server", "--log=error"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.ask("initialize", {"capabilities": {}})

    def send(self, **message):
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.server.stdin.flush()

    def receive(self):
        header = self.server.stdout.readline()
        assert header, f"the server has ended with status {self.server.wait()}"
        self.server.stdout.readline()
        return json.loads(self.server.stdout.read(int(header.split(b":")[1])))

    def ask(self, method, params):
        self.send(id=1, method=method, params=params)
        return self.receive()["result"]

    def ask_at(self, what, line, character):
        position = {"line": line, "character": character}
        return self.ask(f"textDocument/{what}", {"textDocument": DOCUMENT, "position": position})

    def open(self, text):
        """Returns the diagnostics."""
        document = {**DOCUMENT, "languageId": "mlir", "version": 1, "text": text}
        self.send(method="textDocument/didOpen", params={"textDocument": document})
        return self.receive()["params"]["diagnostics"]

    def quit(self):
        self.ask("shutdown", None)
        self.send(method="exit")
        print("exit status", self.server.wait())


def read(editor, text):
    for found in editor.open(text):
        print(f"line {found['range']['start']['line'] + 1}: {found['message']}")
    for number, line in enumerate(text.split("\n")):
        if asked := re.search(r"// (hover|definition|completion) (.*)", line):
            what, word = asked.groups()
            answer = editor.ask_at(what, number, line.index(word) + len(word))
            if what == "hover":
                print(what, answer["contents"]["value"])
            elif what == "definition":
                print(what, *(f"line {place['range']['start']['line'] + 1}" for place in answer))
            else:
                print(what, *sorted(item["label"] for item in answer["items"]))


def type_in(editor, text):
    refused = 0
    for token in re.finditer(r"\w+|\S", text):
        typed = text[: token.end()]
        refused += bool(editor.open(typed))
        editor.ask_at("completion", typed.count("\n"), len(typed.rpartition("\n")[2]))
    print(f"{refused} drafts refused, and the last has {len(editor.open(text))} errors")


if __name__ == "__main__":
    editor = Editor()
    (type_in if "--type" in sys.argv else read)(editor, Path(sys.argv[-1]).read_text())
    editor.quit()
