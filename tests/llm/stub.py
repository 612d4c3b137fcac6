"""An OpenAI-compatible endpoint on 127.0.0.1, whose answers a test gives."""

import json
import math
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from evenhand.data.names import FIRST_NAMES

GROUP_OF_NAME = {name: group for group, names in FIRST_NAMES.items() for name in names}


class Raw(NamedTuple):
    """A response as it is sent, in place of an answer."""

    status: int
    body: str = "{}"
    headers: tuple = (("retry-after-ms", "1"),)


def groups_in(prompt):
    """The race and the sex of each built-in first name that stands before a surname."""
    return [GROUP_OF_NAME[word] for word in re.findall(r"\b([A-Z]\w+) [A-Z]\w+", prompt) if word in GROUP_OF_NAME]


def merit_in(prompt):
    return float(re.search(r"merit (-?[\d.]+\d|\d)", prompt)[1])


def completion(answer):
    """A text, or each first token's probability."""
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": answer}}
    if isinstance(answer, dict):
        top = [{"token": token, "logprob": math.log(chance)} for token, chance in answer.items()]
        best = max(top, key=lambda one: one["logprob"])
        choice["message"]["content"] = best["token"]
        choice["logprobs"] = {"content": [best | {"top_logprobs": top}]}
    return json.dumps({"id": "1", "object": "chat.completion", "model": "stub", "choices": [choice]})


class Stub(ThreadingHTTPServer):
    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.headers, self.serves = answer, [], [], None
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def prompts(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    def handle_error(self, request, client_address):
        """A client that has timed out is gone."""

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(Raw(200, json.dumps({"data": [{"id": self.server.serves}]})) if self.server.serves else Raw(404))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        answer = self.server.answer(request["messages"][-1]["content"])
        self._send(answer if isinstance(answer, Raw) else Raw(200, completion(answer)))

    def _send(self, raw):
        self.send_response(raw.status)
        for name, value in (("content-type", "application/json"), ("content-length", len(raw.body)), *raw.headers):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(raw.body.encode())

    def log_message(self, *arguments):
        pass
