import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from memory_rag.memory import backend_of
from memory_rag.retrieval import search


def samples(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return {(one.name, *sorted(one.labels.values())): one.value for family in families for one in family.samples}


def test_while_writers_wait_health_and_searches_answer_and_the_queue_has_an_end(notes, serve):
    notes.add("Owls hoot.", source="owls")
    http = serve(store=notes, access={"queue": 40}).admin
    with ThreadPoolExecutor(48) as pool:
        with backend_of(notes).store.ledger.write():
            writes = [pool.submit(http.put, f"/documents/{n}", json={"text": "A note."}) for n in range(48)]
            deadline = time.monotonic() + 30
            while samples(http)["memory_rag_requests_in_lane", "waiting", "write"] < 40:
                assert time.monotonic() < deadline
            refused = http.put("/documents/late", json={"text": "A note."})
            assert (refused.status_code, refused.json()["error"]["code"]) == (503, "busy")
            assert int(refused.headers["Retry-After"]) > 0
            assert http.get("/health").status_code == 200
            assert http.post("/search", json={"query": "owls"}).json()["hits"]
        assert {write.result().status_code for write in writes} == {200}
    assert len(notes.sources()) == 49


@pytest.mark.parametrize("busy", [False, True], ids=["waiting", "computing"])
def test_slow_searches_run_side_by_side(notes, serve, monkeypatch, busy):
    def slowly(ranking):
        inside.append(ranking)
        if len(inside) == 6:
            all_inside.set()
        while not all_inside.wait(0 if busy else 1):
            assert time.monotonic() < deadline
        return ranking

    notes.add("Owls hoot.", source="owls")
    http, inside, all_inside, deadline = serve(store=notes).admin, [], threading.Event(), time.monotonic() + 60
    monkeypatch.setattr(search, "STEPS", [slowly])
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda _: http.post("/search", json={"query": "owls"}), range(6))
        assert [reply.json()["hits"][0]["text"] for reply in replies] == ["Owls hoot."] * 6


def test_metrics_count_requests_stages_and_lag_and_name_nobody(served):
    http = served.admin
    http.put("/documents/zyxname?user=zyxuser", json={"text": "zyxtext"})
    http.put("/documents/shared", json={"text": "Owls hoot."})
    http.post("/search?user=zyxuser", json={"query": "zyxquery"})
    http.request("ZYX", "/zyxpath")
    found = samples(http)
    assert found["memory_rag_request_seconds_count", "/documents/{source:path}", "200", "PUT"] == 2
    assert found["memory_rag_stage_seconds_count", "candidates"] == 1
    assert found["memory_rag_index_lag", "vector"] == 1
    assert "zyx" not in http.get("/metrics").text.lower()
    assert served.dana.get("/metrics").status_code == 403
