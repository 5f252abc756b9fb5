import json
import signal
import socket
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from glhg_jax import Supporter, care, serve
from glhg_jax.base.errors import UserError
from glhg_jax.serving.batcher import Batcher, OverloadedError
from tests.commands import start

MESSAGES = [{"role": "system", "content": "I lost my job."}, {"role": "user", "content": "I am scared about my job."}]
TOOLS = [{"type": "function", "function": {"name": "get_time"}}]
CALL = {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": {"name": "get_time"}}]}


@pytest.fixture(scope="module")
def create(server):
    client = openai.OpenAI(base_url=f"{server}/v1", api_key="none", max_retries=0)
    return lambda messages=MESSAGES, **options: client.chat.completions.create(
        model="glhg", messages=messages, **options
    )


def status_of(url, body=None, **headers):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, body, headers)).status
    except urllib.error.HTTPError as error:
        assert json.load(error)["error"]["message"]  # noqa: PT017
        return error.code


def test_the_openai_client_gets_the_apis_reply(create, tiny_run):
    expected = Supporter.load_for_chat(tiny_run, {"select.method": "consensus", "decode.samples": 3}).reply(MESSAGES)
    answer = create()
    assert answer.choices[0].message.content == expected.text
    assert answer.glhg["problem_type"] == expected.problem_type
    assert "".join(chunk.choices[0].delta.content or "" for chunk in create(stream=True)) == expected.text
    assert create(seed=5).glhg["candidates"] != answer.glhg["candidates"]
    assert len({c["text"] for c in create(temperature=0).glhg["candidates"]}) == 1
    assert create(max_tokens=2).choices[0].finish_reason == "length"


def test_concurrent_users_get_their_own_replies(create):
    def ask(number):
        answer = create([{"role": "user", "content": f"My job number is {number}"}], seed=number % 2)
        return answer.choices[0].message.content, answer.glhg["attention"][4]["text"]

    with ThreadPoolExecutor(32) as pool:
        together = list(pool.map(ask, range(32)))
    assert together == list(map(ask, range(32)))
    assert [word for _, word in together] == list(map(str, range(32)))


@pytest.mark.parametrize("stream", [False, True])
def test_the_crisis_pointer_replaces_the_model(create, stream):
    for messages in (
        [{"role": "user", "content": "I don\u2019t want to be alive"}, {"role": "user", "content": "hello?"}],
        [{"role": "system", "content": "I am suicidal"}, MESSAGES[1]],
    ):
        answer = create(messages, stream=stream)
        text = next(iter(answer)).choices[0].delta.content if stream else answer.choices[0].message.content
        assert text == care.CRISIS_MESSAGE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"messages": [{"role": "user", "content": " "}]}, "empty"),
        ({"messages": [{"role": "user", "content": "job " * 25_000}]}, "limit is 8,000"),
        ({"messages": [{"role": "user", "content": "job " * 70_000}]}, "limit of 256 KiB"),
        ({"messages": [{"role": "assistant", "content": "job"}]}, "must be the user"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 'missing field "text"'),
        ({"temperature": "hot"}, "must be a number"),
        ({"max_tokens": 0}, "at least 1"),
        ({"n": 2}, "must be 1"),
        ({"tools": TOOLS, "tool_choice": "required"}, "forces a call"),
        ({"tools": TOOLS, "tool_choice": TOOLS[0]}, "forces a call"),
        ({"stop": [5]}, "must be a text"),
    ],
)
def test_refusals(create, options, message):
    with pytest.raises(openai.APIStatusError, match=message) as caught:
        create(**options)
    assert caught.value.status_code in (400, 413)


@pytest.mark.parametrize(
    "options",
    [
        {"tools": TOOLS, "tool_choice": "auto"},
        {"max_tokens": -1},
        {"stop": ["\nUser:", ""]},
        {"messages": MESSAGES[::-1]},
        {"messages": [{"role": "system", "content": None}, {"role": "assistant", "content": None}, *MESSAGES]},
        {"messages": [*MESSAGES, CALL, {"role": "tool", "tool_call_id": "1", "content": "noon"}]},
    ],
)
def test_what_real_clients_send_changes_nothing(create, options):
    assert create(**options).choices == create().choices


def test_a_reply_ends_before_a_stop_text(create):
    whole = create().choices[0].message.content
    stop = whole[5:8]
    (choice,) = create(stop=stop).choices
    assert (choice.message.content, choice.finish_reason) == (whole[: whole.index(stop)], "stop")


def test_usage(create):
    answer = create()
    usage, chosen = answer.usage, answer.glhg["candidates"][answer.glhg["chosen"]]
    assert usage.completion_tokens == chosen["length"] == usage.total_tokens - usage.prompt_tokens
    assert 0 < usage.prompt_tokens < create([*MESSAGES, MESSAGES[1]]).usage.prompt_tokens
    *_, last = create(stream=True, stream_options={"include_usage": True})
    assert (last.choices, last.usage) == ([], usage)
    assert all(chunk.choices for chunk in create(stream=True))


def test_one_model(server):
    assert [status_of(f"{server}/v1/models/{name}") for name in ("glhg", "gpt", "a/b")] == [200, 404, 404]


def test_a_port_that_a_starting_server_holds_is_refused_before_loading():
    with serve._bind("127.0.0.1", 0) as first, pytest.raises(UserError, match="cannot listen"):
        serve.main(["--workdir=unused", f"--port={first.getsockname()[1]}"])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_although_a_request_is_unfinished(tiny_run, number):
    process = start("serve", f"--workdir={tiny_run}", "--port=0", "--patterns-only", "--select=best")
    try:
        url = process.stdout.readline().split()[-1]
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as client:
            client.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{")
            assert status_of(f"{url}/health") == 200
            process.send_signal(number)
            assert "Traceback" not in process.communicate(timeout=20)[1]
    finally:
        process.kill()


def test_what_is_not_json_or_not_for_this_host(server):
    assert status_of(f"{server}/v1/chat/completions", b"[" * 100_000) == 400
    assert status_of(f"{server}/v1/models") == 200
    assert status_of(f"{server}/v1/models", Host="rebound.example") == 403


def test_other_addresses_need_a_key_and_a_key_is_checked(tiny_run):
    with pytest.raises(UserError, match="needs an API key"):
        serve.main(["--workdir=unused", "--host=0.0.0.0", "--api-key="])
    process = start("serve", f"--workdir={tiny_run}", "--port=0", "--patterns-only", env={"GLHG_API_KEY": "sesame"})
    try:
        url = process.stdout.readline().split()[-1]
        assert [status_of(f"{url}/v1/models", Authorization=f"Bearer {key}") for key in ("", "é", "sesame")] == [
            401,
            401,
            200,
        ]
        assert status_of(f"{url}/v1/chat/completions", b"{}") == 401
    finally:
        process.kill()
        process.communicate()


def test_the_batcher_groups_refuses_overload_and_keeps_failures_apart():
    busy, go, batches = threading.Event(), threading.Event(), []

    def work(group, items):
        busy.set()
        go.wait()
        batches.append(items)
        return [group / item for item in items]

    batcher = Batcher(work, batch_size=3, queue_size=4)
    first = batcher.submit(6, 1)
    busy.wait()
    results = [batcher.submit(*request) for request in [(6, 2), (8, 4), (6, 0), (6, 3)]]
    with pytest.raises(OverloadedError):
        batcher.submit(6, 1)
    go.set()
    assert isinstance(results.pop(2).exception(), ZeroDivisionError)
    assert [result.result() for result in (first, *results)] == [6, 3, 2, 2]
    assert batches[:2] == [[1], [2, 0, 3]]
