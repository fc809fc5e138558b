"""A large body is refused from its headers, unless its sender may upload."""

import json
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse

import httpx
import pytest

from tests.web.processes import PASSWORD, PATIENCE_SECONDS, Processes
from tests.web.recordings import ELEMENTWISE

API, PAGE = "/api/v1/projects/1/runs", "/projects/1/upload/"
LARGE = b'{"traceEvents": []}'.ljust(30 * 10**6)  # more than the sockets' buffers hold


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("admission")) as processes:
        server = processes.serve("--workers", "0")
        server.create_account()
        server.upload(ELEMENTWISE)
        server.tokens = {name: server.token(name) for name in ("read", "write")}
        yield server
        assert "Traceback" not in processes.output()


def begin(server, path, **headers):
    """Sends the headers of an upload, and none of its body."""
    connection = HTTPConnection(server.url.removeprefix("http://"), timeout=PATIENCE_SECONDS)
    connection.request("POST", path, headers={"Content-Length": str(10**10), "Accept": "application/json", **headers})
    return closing(connection)


@pytest.mark.parametrize(
    ("path", "headers", "status", "words"),
    [
        (API, {}, 401, "Send an API token"),
        (API, {"Authorization": "Bearer ks_wrong"}, 401, "wrong, expired or revoked"),
        (API, {"Authorization": "Bearer {read}"}, 403, "may not upload"),
        (PAGE, {}, 403, "not signed in"),
        (PAGE, {"Cookie": "kernelscope_session=" + "a" * 32}, 403, "not signed in"),
        ("/sign-in/", {"Authorization": "Bearer {write}"}, 403, "not signed in"),
    ],
)
def test_a_stranger_is_answered_before_sending_a_body(server, path, headers, status, words):
    headers = {name: value.format(**server.tokens) for name, value in headers.items()}
    with begin(server, path, **headers) as connection:
        response = connection.getresponse()
        assert (response.status, words in str(json.load(response))) == (status, True)


@pytest.mark.parametrize(("scope", "status"), [("read", b"403"), ("write", b"100")])
def test_only_an_admitted_client_is_told_to_continue(server, scope, status):
    with begin(server, API, Authorization=f"Bearer {server.tokens[scope]}", Expect="100-continue") as connection:
        assert connection.sock.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 " + status


def test_a_body_of_no_stated_length_is_refused_once_it_is_large(server):
    with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), PATIENCE_SECONDS) as connection:
        connection.sendall(f"POST {API} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nffffffff\r\n".encode() + LARGE)
        (response := HTTPResponse(connection)).begin()
        assert response.status == 401


def test_a_client_that_sends_its_whole_body_first_still_reads_the_refusal(server):
    with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=PATIENCE_SECONDS)) as connection:
        connection.request("POST", API, LARGE)
        assert connection.getresponse().status == 401


def test_a_token_and_a_session_can_upload_again_and_again(server):
    files = {"file": ("trace.json", LARGE)}
    with httpx.Client(base_url=server.url, timeout=PATIENCE_SECONDS, trust_env=False) as client:
        for _ in range(2):
            response = client.post(API, files=files, headers={"Authorization": f"Bearer {server.tokens['write']}"})
            assert response.status_code == 201
        assert client.post(API, files=files).status_code == 401  # on the same connection

        def post(path, **options):
            return client.post(path, headers={"X-CSRFToken": client.cookies["kernelscope_csrf"]}, **options)

        client.get("/sign-in/")
        post("/sign-in/", data={"username": "owner", "password": PASSWORD})
        assert post(PAGE, files=files).headers["Location"].startswith("/runs/")
        assert post(API, files=files).status_code == 401
