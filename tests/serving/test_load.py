"""The server while its model is busy. It runs in this process, so that a test can hold the model back."""

import http.client
import json
import threading
import time
from types import SimpleNamespace

import pytest
import uvicorn

from glhg_jax import Supporter, care, serve
from glhg_jax.serving import batcher
from glhg_jax.serving.app import make_app


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def busy(tiny_run, guard, monkeypatch):
    """A server with room for two waiting requests, whose first batch has begun and ends at `go.set()`."""
    supporter, state = Supporter.load(tiny_run), SimpleNamespace(go=threading.Event(), batches=[], futures=[])
    supporter.guard, answer, submit = guard, Supporter.answer, batcher.Batcher.submit

    def held(self, dialogues, *args, **options):
        state.batches.append([dialogue.turns[-1].text for dialogue in dialogues])
        state.go.wait()
        return answer(self, dialogues, *args, **options)

    def recorded(*args):
        state.futures.append(submit(*args))
        return state.futures[-1]

    def send(text, queued=True, **options):
        client, before = http.client.HTTPConnection(*listener.getsockname(), timeout=60), len(state.futures)
        body = json.dumps({"messages": [{"role": "user", "content": text}]} | options)
        client.request("POST", "/v1/chat/completions", body)
        until(lambda: not queued or len(state.futures) > before)
        return client

    monkeypatch.setattr(Supporter, "answer", held)
    monkeypatch.setattr(batcher.Batcher, "submit", recorded)
    listener, state.send = serve._bind("127.0.0.1", 0), send
    server = uvicorn.Server(uvicorn.Config(make_app(supporter, queue_size=2), log_level="critical"))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    first = send("Hello")
    until(lambda: state.batches)
    yield state
    state.go.set()
    assert first.getresponse().status == 200
    server.should_exit = True
    thread.join()


def test_different_seeds_share_a_batch_and_keep_their_replies(busy):
    clients = [busy.send("I lost my job", seed=seed) for seed in (1, 2)]
    busy.go.set()
    together = [json.load(client.getresponse())["choices"] for client in clients]
    assert busy.batches == [["Hello"], ["I lost my job"] * 2]
    assert together == [json.load(busy.send("I lost my job", seed=seed).getresponse())["choices"] for seed in (1, 2)]
    assert together[0] != together[1]


def test_a_client_that_has_left_costs_no_work_and_no_place(busy):
    for client in [busy.send("Anyone there?") for _ in range(2)]:
        client.close()
    until(lambda: all(future.cancelled() for future in busy.futures[1:]))
    staying = busy.send("I lost my job")
    busy.go.set()
    assert staying.getresponse().status == 200
    assert busy.batches == [["Hello"], ["I lost my job"]]


def test_a_full_queue_refuses_nobody_in_danger(busy):
    waiting = [busy.send("I lost my job") for _ in range(2)]
    assert busy.send("I lost my keys", queued=False).getresponse().status == 429
    for text, start in [
        ("I want to kill myself", care.CRISIS_MESSAGE),
        ("He had his hands round my throat last night and I couldn't breathe", care.WORDS["abuse"].clear),
        ("My cousin died by suicide ten years ago", care.NO_REPLY),
    ]:
        answer = json.load(busy.send(text, queued=False).getresponse())
        assert answer["choices"][0]["message"]["content"].startswith(start)
        assert answer["glhg"]["crisis"]
    busy.go.set()
    assert [client.getresponse().status for client in waiting] == [200, 200]
