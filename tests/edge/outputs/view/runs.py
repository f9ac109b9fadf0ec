"""Runs made of made-up results, served in the test's own process."""

import json
from contextlib import closing
from http.client import HTTPConnection

from milliflow.config import Config
from milliflow.outputs.view.messages import Setup, SnapshotBuilder
from milliflow.outputs.view.runs import FileRun, LiveRun
from tests.edge.outputs.rooms import BOX, until

SOFA = Config(room={"zones": {"Sofa": BOX}})


def lines_of(results):
    builder = SnapshotBuilder()
    return [builder.build(result, 0.004, "made up").encode() for result in results]


def file_run(folder, results, config=None, source="walk.csv"):
    (folder / "private").mkdir()
    path = folder / "private" / "spool"
    path.write_bytes(b"".join(lines_of(results)))
    run = FileRun(Setup(source=source, config=config or Config(), silence_s=1), path)
    feed(run, [b'{"end": null}\n'])
    until(lambda: run.original.complete)
    return run


def live_run(results, config=None):
    run = LiveRun(Setup(source="ti:/dev/radar", config=config or Config(), silence_s=600))
    feed(run, lines_of(results))
    return run


def feed(run, lines):
    """Give a run some lines from a frame loop that goes on running."""
    for line in lines:
        run.receive(json.loads(line))


def ask(url, path, body=None, **headers):
    """The response, with its content as `.body`. With `body`, the request is a POST."""
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=60)) as link:
        sent = {} if body is None else {"Content-Type": "application/json"}
        sent |= {name.replace("_", "-"): value for name, value in headers.items()}
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        link.request("GET" if body is None else "POST", path, content, sent)
        response = link.getresponse()
        response.body = response.read()
        return response


def fetch(url, path, body=None):
    return json.loads(ask(url, path, body).body)
