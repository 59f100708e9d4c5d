"""Downloads, from a local server that answers as the repository does."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import orjson
import pytest

from granulo.producers import uci
from granulo.producers.opening import SourceOptions, open_source
from granulo.producers.source import SourceError, TableOptions
from tests.support.tables import category, opened

DATA = b"case,age,region,income,note\n77,39,1,<=50K,a\n12,50,2,>50K.,b\n"
ROLES = {"case": "ID", "age": "Feature", "region": "Feature", "income": "Target", "note": "Other"}
SETS = [{"id": 7, "name": "Census Income (KDD)"}, {"id": 2, "name": "Census Income"}]


@pytest.fixture
def site(monkeypatch, tmp_path):
    site = SimpleNamespace(requests=[], roles=dict(ROLES), fault=None, released=threading.Event())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests.append(self.path)
            variables = [
                {"name": name, "role": role, "type": "Categorical" if name == "region" else None}
                for name, role in site.roles.items()
            ]
            url = None if site.fault == "no csv" else f"{address}/data.csv"
            about = {
                "status": 404 if site.fault == "unknown" else 200,
                "data": {"data_url": url, "variables": variables},
            }
            if self.path == "/api/datasets/list":
                about["data"] = SETS
            body = DATA if self.path == "/data.csv" else orjson.dumps(about)
            if site.fault == "silent":
                site.released.wait(10)
                return
            self.send_response(502 if site.fault == "502" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:40] if site.fault == "cut" and body is DATA else body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("GRANULO_UCI_API", f"{address}/api/dataset")
        monkeypatch.setattr(uci.platformdirs, "user_cache_dir", lambda _: tmp_path / "cache")
        monkeypatch.setattr(uci, "TIMEOUT_SECONDS", 1)
        yield site
        site.released.set()
        server.shutdown()


def events(reference, **options):
    rows = opened(reference, SourceOptions(TableOptions(**options)))
    return [(row.event.features, row.event.label) for row in rows]


@pytest.mark.parametrize("name", ["2", "Census Income", "census-income"])
def test_a_set_is_downloaded_once_and_read_by_its_roles(site, name):
    expected = [
        ({"age": 39, "region": category("1")}, "<=50K"),
        ({"age": 50, "region": category("2")}, ">50K"),
    ]
    assert events(f"uci:{name}") == events(f"uci:{name}") == expected
    listing = [] if name == "2" else ["/api/datasets/list"]
    assert site.requests == [*listing, "/api/dataset?id=2", "/data.csv"]


def test_a_set_whose_name_only_contains_the_one_given_is_offered_and_not_taken(site):
    with pytest.raises(SourceError, match=r"no data sets named 'income'.*uci:2 \(Census Income\)"):
        events("uci:income")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("cut", "could not be downloaded: the connection closed"),
        ("502", "could not be downloaded: HTTP Error 502"),
        ("silent", "could not be downloaded: .*timed out"),
        ("unknown", "UCI has no data set '2'"),
        ("no csv", "has no CSV file"),
    ],
)
def test_a_failed_download_says_why_and_leaves_no_cache(site, tmp_path, fault, message):
    site.fault = fault
    with pytest.raises(SourceError, match=message):
        events("uci:2")
    assert list((tmp_path / "cache/uci").iterdir()) == []
    site.fault = None
    assert len(events("uci:2")) == 2


def test_a_missing_name_is_refused(site):
    with pytest.raises(SourceError, match="needs a set's name"):
        open_source("uci:", SourceOptions())


def test_with_several_targets_the_user_chooses_and_the_others_are_no_features(site):
    site.roles["note"] = "Target"
    with pytest.raises(SourceError, match=r"income, note.*--label"):
        events("uci:2")
    assert events("uci:2", label="note")[0] == ({"age": 39, "region": category("1")}, "a")


def test_a_set_with_no_target_can_be_read_without_labels(site):
    site.roles["income"] = "Other"
    assert events("uci:2", no_label=True)[0] == ({"age": 39, "region": category("1")}, None)
