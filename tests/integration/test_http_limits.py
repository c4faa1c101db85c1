"""No client of the HTTP port can keep it from others, or keep the daemon from stopping."""

import pytest
from support.monitoring import Endpoint
from support.slow_clients import (
    IN_A_HEADER,
    IN_THE_BODY,
    IN_THE_REQUEST_LINE,
    SILENT,
    connect,
    is_closed,
    slow_clients,
)
from support.stack import eventually

EVERY_KIND = [IN_THE_REQUEST_LINE, IN_A_HEADER, IN_THE_BODY, SILENT]


@pytest.fixture
def served(deploy):
    http = Endpoint()
    return deploy(http={"listen": http.address}).start(), http


@pytest.mark.parametrize("beginnings", [[IN_A_HEADER] * 4, EVERY_KIND * 100], ids=["4", "400"])
def test_slow_clients_are_cut_off_and_delay_no_other(served, beginnings):
    _, http = served
    with slow_clients(http, beginnings) as clients:
        for path in ("/healthz", "/readyz", "/metrics"):
            assert http.get(path)[0] == 200
        eventually(lambda: all(map(is_closed, clients)), "the deadline")
    assert http.get("/healthz")[0] == 200


def test_slow_clients_do_not_keep_a_daemon_from_stopping(served):
    daemon, http = served
    with slow_clients(http, [IN_A_HEADER, IN_THE_REQUEST_LINE]):
        # Connections are accepted in order, so the daemon now has the slow ones.
        assert http.get("/healthz")[0] == 200
        daemon.stop()


def status_line(http, headers):
    """Empty if the server hangs up without an answer."""
    with connect(http) as client:
        try:
            client.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n" + headers + b"\r\n")
            return client.makefile("rb").readline()
        except ConnectionError:
            return b""


@pytest.mark.parametrize(
    ("lines", "length"),
    [(1, 100_000_000), (100_000, 1000), (20, 1000)],
    ids=["long", "many", "20 KB"],
)
def test_headers_past_the_limit_are_refused_and_not_buffered(served, lines, length):
    daemon, http = served
    assert status_line(http, b"X-Fine: " + b"x" * 4000 + b"\r\n").startswith(b"HTTP/1.1 200")
    peak_kb = daemon.memory_kb("VmHWM")
    answer = status_line(http, (b"X-Large: " + b"x" * length + b"\r\n") * lines)
    assert daemon.memory_kb("VmHWM") - peak_kb < 50_000
    assert answer == b"" or answer.startswith(b"HTTP/1.1 431")
    assert http.get("/healthz")[0] == 200
