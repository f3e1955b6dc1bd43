"""A service that decides events by their history: python http_service.py POLICY HISTORY PORT

POST /decide takes an event as a JSON object, and returns its probability and decision.
POST /label takes {"event": ..., "label": ...}, when the label of an earlier event becomes known.

It has no authentication, so it listens on the loopback address only.
"""

import json
import sys
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import costkit


class DecisionHandler(BaseHTTPRequestHandler):
    def __init__(self, online_policy, *arguments):
        self.online_policy = online_policy
        super().__init__(*arguments)

    def do_POST(self):
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.route_request(body)
        except ValueError as error:  # Both invalid JSON and costkit.InputError.
            self.send_json(HTTPStatus.BAD_REQUEST, {"error": str(error)})

    def route_request(self, body):
        match self.path, body:
            case "/decide", event:
                self.send_json(HTTPStatus.OK, self.online_policy.decide_one(event))
            case "/label", {"event": event, "label": label}:
                self.online_policy.add_label(event, label)
                self.send_json(HTTPStatus.OK, {})
            case _:
                usage = "POST an event to /decide, or an event and its label to /label."
                self.send_json(HTTPStatus.BAD_REQUEST, {"error": usage})

    def send_json(self, status, document):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


def create_server(policy, history, port):
    online_policy = costkit.OnlinePolicy(policy, history=history)
    return ThreadingHTTPServer(("127.0.0.1", port), partial(DecisionHandler, online_policy))


if __name__ == "__main__":
    policy_path, history_path, port_text = sys.argv[1:]
    create_server(policy_path, history_path, int(port_text)).serve_forever()
