"""The example service, on a loopback port."""

import json
import runpy
from contextlib import closing
from http.client import HTTPConnection
from threading import Thread

import pytest

from event_logs import FUTURE, PAST, evaluate_past, predict_future
from snippets import ROOT


@pytest.fixture
def post_json():
    """A function that posts to a new service, and returns the status and the document."""
    create_server = runpy.run_path(ROOT / "examples/http_service.py")["create_server"]

    def post(path, document):
        with closing(HTTPConnection(*server.server_address, timeout=30)) as connection:
            connection.request("POST", path, json.dumps(document, default=str))
            response = connection.getresponse()
            return response.status, json.load(response)

    with create_server(evaluate_past().policy, PAST, port=0) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield post
        server.shutdown()


def test_service_with_late_labels_gives_the_probabilities_of_predict(post_json):
    rows = FUTURE[:600]
    probabilities = []
    for event in rows.to_dict("records"):
        label = event.pop("label")
        _, decision = post_json("/decide", event)
        probabilities.append(decision["probability"])
        assert post_json("/label", {"event": event, "label": label}) == (200, {})
    assert probabilities == pytest.approx(predict_future()["probability"][rows.index].tolist())


@pytest.mark.parametrize(
    ("path", "document", "expected_message"),
    [
        ("/decide", {"amount": 5}, "lacks the columns"),
        ("/decide", [1], "one row as a dict"),
        ("/label", {"label": "fraud"}, "an event and its label"),
    ],
)
def test_service_answers_an_invalid_request_with_its_cause(
    post_json, path, document, expected_message
):
    status, response = post_json(path, document)
    assert status == 400
    assert expected_message in response["error"]
