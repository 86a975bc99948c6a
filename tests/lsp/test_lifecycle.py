"""Messages out of turn, which a well-behaved client library refuses to send."""

import json
import subprocess
import sys

import pytest
from lsprotocol.types import ErrorCodes

URI = "untitled:one"
HOVER = {"textDocument": {"uri": URI}, "position": {"line": 0, "character": 17}}
OPEN = {"textDocument": {"uri": URI, "languageId": "python", "version": 1, "text": "x = 1  # noqa: TL401\n"}}


class Client:
    def __init__(self, process):
        self.process = process

    def notify(self, method, params=None, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def ask(self, method, params=None):
        """The result, or the code of the error."""
        self.notify(method, params, id=1)
        while header := self.process.stdout.readline():
            while self.process.stdout.readline().strip():
                pass
            message = json.loads(self.process.stdout.read(int(header.split(b":")[1])))
            if "method" not in message:
                return message["error"]["code"] if "error" in message else message["result"]
        raise EOFError

    def exit(self):
        self.notify("exit")
        return self.process.wait(60)


@pytest.fixture
def client(tmp_path):
    command = [sys.executable, "-m", "torchlint", "server", "--stdio", "--clientProcessId=1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path) as process:
        yield Client(process)


def initialize(client, **capabilities):
    return client.ask("initialize", {"processId": None, "rootUri": None, "capabilities": capabilities})


def test_each_request_out_of_turn_gets_its_error(client):
    assert client.ask("textDocument/hover", HOVER) == client.ask("shutdown") == ErrorCodes.ServerNotInitialized
    client.notify("textDocument/didOpen", OPEN)
    assert "capabilities" in initialize(client)
    assert client.ask("textDocument/hover", HOVER) is None, "the early notification was not dropped"
    assert initialize(client) == ErrorCodes.InvalidRequest
    assert client.ask("textDocument/hover", {"position": 3}) == ErrorCodes.InvalidParams
    assert client.ask("$/unknown", {}) == ErrorCodes.MethodNotFound
    assert client.ask("shutdown") is None
    assert client.ask("textDocument/hover", HOVER) == client.ask("shutdown") == ErrorCodes.InvalidRequest
    assert client.exit() == 0


def test_an_exit_without_a_shutdown_has_status_1(client):
    assert client.exit() == 1


def test_a_client_of_plain_text_gets_no_markdown(client):
    initialize(client, textDocument={"hover": {"contentFormat": ["plaintext"]}})
    client.notify("textDocument/didOpen", OPEN)
    contents = client.ask("textDocument/hover", HOVER)["contents"]
    assert contents["kind"] == "plaintext"
    assert contents["value"].startswith("string-identity (TL401)\n")
    assert "```" not in contents["value"]
