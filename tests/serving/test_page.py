"""The chat page in Chromium. All but the last test talk to a stand-in server."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from glhg_jax import care
from tests.serving.stand_in_server import (
    POLICY,
    Answer,
    StandInServer,
    candidate,
    clear_sign,
    error,
    reply,
    withheld,
)

MARKUP = '<img src=x onerror="document.title=1"><b>my job</b>'
POINTER = (
    "It sounds as if this may be about suicide or self-harm, or about someone being hurt at home. I am only a research "
    "model and cannot help with that, but people can, at any hour. If anyone is in danger now, call 911, 999 or 112. "
    "In the US and Canada call or text 988, in the UK and Ireland call 116 123, for abuse 1-800-799-7233 or "
    "0808 2000 247 (24 hours), and findahelpline.com lists free helplines in other countries."
)
# Each text, and the addresses of its links.
LINKS = {
    "Call 988, 911, 999 or 112.": ["tel:988", "tel:911", "tel:999", "tel:112"],
    "1-800-799-7233 or 1-800-222-1222": ["tel:18007997233", "tel:18002221222"],
    "0808 2000 247 (24 hours), 0800 1111 24/7": ["tel:08082000247", "tel:08001111"],
    "116 123 24 hours a day, 365 days a year": ["tel:116123"],
    "+49 800 1110111, +44 (0)20 7946 0000": ["tel:+498001110111", "tel:+442079460000"],
    "(800) 273-8255, 13 11 14 day or night, 9-8-8": ["tel:8002738255", "tel:131114", "tel:988"],
    "01.45.39.40.00 (112/999), 116\u00a0123": ["tel:0145394000", "tel:112", "tel:999", "tel:116123"],
    "24/7, 24/7/365, 24 hours, 9.00-17.00, 10:00-22:00, 9am, ages 13-19, 100% free, e.g. now": [],
    "1-800-273-TALK": [],
    "Text HOME to 741741 or write to jo@example.org.": ["sms:741741", "mailto:jo@example.org"],
    "See findahelpline.com, or 988lifeline.org/chat.": ["https://findahelpline.com", "https://988lifeline.org/chat"],
    "(https://example.org/help?line=116123).": ["https://example.org/help?line=116123"],
    "<b>javascript:alert(1)</b>": [],
}
STORED = "JSON.stringify([{...sessionStorage}, {...localStorage}, document.cookie])"
NOTHING_STORED = '[{},{},""]'


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, env=dict(os.environ))


@pytest.fixture
def stand_in():
    server = StandInServer()
    server.start()
    yield server
    server.stop()


@pytest.fixture
def visit(browser):
    """Opens an address, and afterwards checks that the page had no errors and contacted no other server."""
    contexts, faults = [], []

    def open_page(url, first_script="", **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url))
        page.add_init_script(first_script)
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def page(stand_in, visit):
    return visit(stand_in.url)


def send(page, text):
    page.fill("#message", text)
    page.press("#message", "Enter")


def say(page, text):
    """Sends, and waits for the answer or the failure."""
    send(page, text)
    page.evaluate("""async () => {
        while (!document.getElementById("pending").hidden) await new Promise((resume) => setTimeout(resume, 2));
    }""")


def send_and_hang(page, stand_in, text, answer=None):
    stand_in.holding.clear()
    stand_in.answers.append(answer or reply("Too late.", held=True))
    send(page, text)
    assert stand_in.holding.wait(10)


def last_sent(stand_in):
    return [message["content"] for message in stand_in.received[-1].messages]


def addresses(locator):
    return locator.locator("a").evaluate_all("links => links.map((link) => link.getAttribute('href'))")


def test_a_request_holds_the_situation_and_each_answer_as_it_came(page, stand_in):
    stand_in.answers.append(reply(" Two  spaces. ", POINTER))
    say(page, "one")
    assert stand_in.received[0].messages == [{"role": "user", "content": "one"}]
    assert stand_in.received[0].authorization is None
    page.fill("#situation", "I lost my job.")
    say(page, "two")
    assert [(message["role"], message["content"]) for message in stand_in.received[1].messages] == [
        ("system", "I lost my job."),
        ("user", "one"),
        ("assistant", f" Two  spaces. \n\n{POINTER}"),
        ("user", "two"),
    ]


def test_the_opening_message_is_still_sent_after_30_turns(page, stand_in):
    for number in range(17):
        say(page, f"message {number}")
    assert last_sent(stand_in)[::2] == [f"message {number}" for number in range(17)]


def test_a_long_conversation_loses_only_its_middle_and_no_sign_of_danger(page, stand_in):
    page.fill("#situation", "The situation.")
    stand_in.answers.extend(reply(pointer=POINTER * (number == 4)) for number in range(10))
    for number in range(10):
        say(page, f"{number} " + "€€€€€€€€€ " * 1100)  # 30 KiB in 11,000 characters.
    sent = last_sent(stand_in)
    assert sent[0] == "The situation."
    assert [int(text.split()[0]) for text in sent[1::2]] == [0, 1, 2, 4, 7, 8, 9]
    assert sent[8].endswith(POINTER)
    assert max(request.size for request in stand_in.received) <= 240 * 1024


def test_a_message_of_any_size_reaches_the_server(page, stand_in):
    say(page, text := "word " * 60_000 + "end")
    assert last_sent(stand_in) == [text]


def test_a_stopped_server_and_a_retry(page, stand_in):
    stand_in.stop()
    say(page, "hello")
    expect(page.locator("#problem")).to_contain_text("cannot be reached")
    expect(page.locator("#message")).to_have_value("hello")
    stand_in.start()
    page.click("#retry")
    expect(page.locator(".user")).to_have_text(["hello"])
    expect(page.locator("#problem")).to_be_empty()
    expect(page.locator("#message")).to_be_focused()


def test_a_hung_server_times_out_and_can_be_cancelled_and_retried(page, stand_in):
    page.clock.install()
    send_and_hang(page, stand_in, "hello")
    page.clock.fast_forward(45_000)
    expect(page.locator("#waiting")).to_be_visible()
    with page.expect_event("requestfailed"):
        page.clock.fast_forward(15_000)
    expect(page.locator("#problem")).to_contain_text("did not answer within 60 seconds")
    expect(page.locator("#message")).to_have_value("hello")

    send_and_hang(page, stand_in, "hello")
    with page.expect_event("requestfailed"):
        page.click("#cancel")
    expect(page.locator("#problem")).to_contain_text("Cancelled")
    expect(page.locator("#waiting")).to_be_hidden()

    page.click("#retry")
    expect(page.locator(".assistant")).to_have_text(["That sounds hard."])
    assert last_sent(stand_in) == ["hello"]


def test_errors_are_in_plain_words_and_give_the_message_back(page, stand_in):
    for answer, words, can_retry in [
        (Answer("<html><h1>Bad Gateway</h1></html>", 502, "text/html"), "not available right now (error 502)", True),
        (Answer("<html><h1>Too Large</h1></html>", 413, "text/html"), "too long", False),
        (Answer("<html>Sign in</html>", media_type="text/html"), "not a reply", True),
        (Answer('{"choices": []}'), "not a reply", True),
        (Answer("null"), "not a reply", True),
        (error(400, f"a message has {MARKUP}"), f"refused this: a message has {MARKUP}.", False),
        (error(403, "use this server's loopback address"), "loopback address.", False),
        (error(429, "overloaded"), "The server is busy", True),
        (error(500, "the server failed to answer"), "wrong: the server failed to answer.", True),
    ]:
        stand_in.answers.append(answer)
        say(page, "hello")
        assert words in page.inner_text("#problem")
        assert (page.input_value("#message"), page.is_visible("#retry")) == ("hello", can_retry)
    assert page.locator(".user, img").count() == 0


@pytest.mark.parametrize(
    ("answer", "left"),
    [(reply(held=True), "second!"), (error(500, "no", held=True), "first\nsecond!")],
    ids=["ok", "no"],
)
def test_text_typed_while_waiting_is_kept(page, stand_in, answer, left):
    send_and_hang(page, stand_in, "first", answer)
    send(page, "second")
    stand_in.release.set()
    expect(page.locator("#waiting")).to_be_hidden()
    page.keyboard.type("!")
    assert (page.input_value("#message"), len(stand_in.received)) == (left, 1)


def test_the_key_field_takes_enter_and_the_key_is_not_stored(page, stand_in):
    stand_in.answers.extend([error(401, "the API key is missing or wrong")] * 2)
    expect(page.locator("#key")).to_be_hidden()
    say(page, "hello")
    for problem, key in [("needs an API key", "wrong"), ("was refused", "ключ"), ("characters", "sesame")]:
        expect(page.locator("#problem")).to_contain_text(problem)
        expect(page.locator("#key")).to_be_focused()
        page.keyboard.insert_text(key)
        page.keyboard.press("Enter")
    expect(page.locator(".user")).to_have_text(["hello"])
    expect(page.locator("#key")).to_be_hidden()
    say(page, "again")
    assert [request.authorization for request in stand_in.received] == [None, "Bearer wrong", *["Bearer sesame"] * 2]
    assert "sesame" not in page.evaluate(STORED)


def test_the_boxes_grow_and_only_a_plain_enter_sends(page, stand_in):
    box = page.locator("#message")
    page.press("#situation", "Enter")
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_have_text("Type a message first.")
    height = box.bounding_box()["height"]
    page.keyboard.type("a")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("b")
    box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    box.dispatch_event("keydown", {"key": "Enter", "keyCode": 229})
    assert box.input_value() == "a\nb"
    assert box.bounding_box()["height"] > height + 15
    page.click("#send")
    expect(page.locator(".assistant")).to_have_count(1)
    expect(box).to_be_focused()
    assert (last_sent(stand_in), box.bounding_box()["height"]) == (["a\nb"], height)


def test_an_earlier_replys_reasons_open_and_fold_away(page, stand_in):
    stand_in.answers.extend([reply(intention="to pay rent"), reply(intention="to sleep"), withheld("Tell me more.")])
    for text in ("one", "two", "three"):
        say(page, text)
    expect(page.locator(".assistant").last).to_have_text("Tell me more.")
    expect(page.locator(".reasons")).to_have_text(["About this reply"] * 2)
    first = page.locator(".reasons").first
    first.locator("summary").click()
    expect(first.locator("dd")).to_have_text(["to pay rent", "job crisis"])
    expect(first).to_contain_text("where the graph looked, and is not an explanation")
    shade = "word => getComputedStyle(word).backgroundColor"
    assert len({word.evaluate(shade) for word in first.locator(".global_attention span").all()}) == 3
    assert not re.search(r"node|\d\.\d", first.inner_text())
    first.locator("summary").click()
    expect(first.locator("dl")).to_be_hidden()


def test_equal_candidates_are_merged(page, stand_in):
    link = {"cause": "lose job", "effect": "feel sad"}
    drawn = [candidate("C", -3), candidate("A", -1, link), candidate("B", -2), candidate("C", -3), candidate("C", -3)]
    stand_in.answers.append(reply("A", candidates=[*drawn, candidate("A", -1, link)], chosen=5))
    say(page, "hello")
    page.click("summary")
    expect(page.locator(".candidates span")).to_have_text(["A", "B", "C"])
    expect(page.locator(".candidates small")).to_have_text(
        ["Chosen · Drawn 2 times · Saw “lose job” as leading to “feel sad”", "Drawn 3 times"]
    )


def test_markup_stays_text_and_only_the_pointer_has_links(page, stand_in):
    text = f"{MARKUP} call 555 0100 or see https://example.org"
    words = [{"text": text, "global_attention": 1, "local_attention": 1}]
    drawn = [candidate(text, link={"cause": text, "effect": text})]
    stand_in.answers.append(reply(text, "Call 988.", intention=text, candidates=drawn, attention=words))
    page.fill("#situation", text)
    say(page, text)
    page.reload()
    page.click("summary")
    expect(page.locator(".user, .assistant, .candidates span, .words")).to_have_text([text] * 5)
    expect(page.locator(".pointer")).to_have_text("Call 988.")
    assert addresses(page.locator("main")) == ["tel:988"]
    assert (page.locator("img, b").count(), page.title()) == (0, "GLHG")


def test_numbers_and_addresses_in_a_pointer_become_links(page, stand_in):
    for text, expected in LINKS.items():
        stand_in.answers.append(clear_sign(text))
        say(page, "help")
        pointer = page.locator(".pointer").last
        assert (pointer.text_content(), addresses(pointer)) == (text, expected)
    assert page.locator(".assistant, .reasons").count() == 0
    expect(page.locator("#help")).to_have_attribute("href", "https://findahelpline.com")
    assert page.locator("a[href^=http]:not([target=_blank][rel=noreferrer])").count() == 0


def test_a_reload_keeps_everything(page, stand_in):
    stand_in.answers.append(reply(pointer=POINTER))
    page.fill("#situation", "My job.")
    say(page, "answered")
    send_and_hang(page, stand_in, "unanswered")
    page.fill("#message", "draft")
    for _ in range(2):
        page.reload()
        expect(page.locator("#message")).to_have_value("unanswered\ndraft")
    expect(page.locator(".pointer")).to_have_text(POINTER)
    page.click("summary")
    expect(page.locator("dd").first).to_have_text("to find work")
    say(page, "next")
    assert last_sent(stand_in) == ["My job.", "answered", f"That sounds hard.\n\n{POINTER}", "next"]
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]


def test_blocked_storage_is_said_and_a_reload_asks_first(stand_in, visit):
    blocked = "Object.defineProperty(window, 'sessionStorage', {get() { throw new DOMException('', 'SecurityError') }})"
    page = visit(stand_in.url, blocked)
    say(page, "hello")
    expect(page.locator(".assistant")).to_have_count(1)
    expect(page.locator("#unsaved")).to_be_visible()
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()


def test_full_storage_gives_up_the_reasons_first(page, stand_in):
    page.evaluate("""() => {
        let filler = "";
        for (let size = 2 ** 23; size >= 1; size /= 2) {
            try { sessionStorage.filler = filler + "x".repeat(size); filler = sessionStorage.filler; } catch {}
        }
        sessionStorage.filler = filler.slice(400);
    }""")
    say(page, "hello")
    expect(page.locator("#unsaved")).to_be_hidden()
    page.reload()
    expect(page.locator(".bubble:visible")).to_have_text(["hello", "That sounds hard."])
    assert page.locator(".reasons").count() == 0
    say(page, "more " * 200)
    expect(page.locator(".assistant")).to_have_count(2)
    expect(page.locator("#unsaved")).to_be_visible()


def test_a_damaged_stored_copy_is_ignored(page):
    say(page, "hello")
    page.fill("#message", "draft")
    for damage in ("{", '[null, {"message": 1}]'):
        page.evaluate("text => Object.keys(sessionStorage).forEach((name) => sessionStorage[name] = text)", damage)
        page.reload()
        assert (page.locator(".user").count(), page.input_value("#message")) == (0, "")


def test_new_asks_first_and_then_erases_everything(page, stand_in):
    page.fill("#situation", "My job.")
    say(page, "answered")
    send_and_hang(page, stand_in, "unanswered")
    page.fill("#message", "draft")
    page.click("#new")
    page.keyboard.press("Enter")  # A second slip lands on the harmless button.
    expect(page.locator("#confirm")).to_be_hidden()
    assert (page.input_value("#message"), page.locator(".user").count()) == ("draft", 1)

    page.click("#new")
    with page.expect_event("requestfailed"):
        page.click("#erase")
    expect(page.locator("#message")).to_be_focused()
    assert [page.input_value(box) for box in ("#situation", "#message")] == ["", ""]
    assert page.evaluate(STORED) == NOTHING_STORED
    assert not re.search("answered|hard|Cancelled", page.text_content("body"))
    say(page, "fresh")
    assert last_sent(stand_in) == ["fresh"]


def assert_in_view(page, selector):
    """Wholly, and not merely inside the window: a box that scrolls can hide what is in it."""
    for part in page.locator(selector).all():
        expect(part).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("""[document.documentElement, document.getElementById("transcript")]
        .every((box) => box.scrollWidth <= box.clientWidth)""")


@pytest.mark.parametrize(("width", "height"), [(375, 553), (667, 331)])
def test_a_pointer_arrives_in_view_on_a_small_phone(stand_in, visit, width, height):
    page = visit(stand_in.url, viewport={"width": width, "height": height}, is_mobile=True, has_touch=True)
    standing = "#help, #notice, #message, #send"
    for answer in (reply("A long reply. " * 20, POINTER), clear_sign(POINTER)):
        stand_in.answers.append(answer)
        say(page, "x" * 300)
        assert page.locator("li:last-child .pointer a").count() == 8
        assert_in_view(page, f"{standing}, li:last-child .pointer, li:last-child .pointer a")
        expect(page.locator(".pointer").last).to_be_focused()  # This puts the keyboard away.

    send_and_hang(page, stand_in, "hello", reply(pointer=POINTER, held=True))
    page.fill("#message", "A long draft.\n" * 20)
    stand_in.release.set()
    expect(page.locator(".pointer")).to_have_count(3)
    assert_in_view(page, f"{standing}, li:last-child .pointer a")

    stand_in.answers.append(clear_sign("Call 988. " + "More words follow. " * 100))
    say(page, "hello")
    assert_in_view(page, f"{standing}, li:last-child .pointer a")

    page.locator("summary").first.tap()
    expect(page.locator("dl")).to_be_in_viewport()
    stand_in.answers.append(error(401, "no key"))
    say(page, "A long draft.\n" * 20)
    assert_in_view(page, f"{standing}, #problem, #key")


# The lowest WCAG contrast ratio of any visible text, and the element that has it.
WORST_CONTRAST = """() => {
    const channels = (colour) => [...colour.match(/[\\d.]+/g).map(Number), 1];
    const behind = (node) => {
        const [r, g, b, alpha] = channels(getComputedStyle(node).backgroundColor);
        const under = alpha < 1 ? behind(node.parentElement) : [0, 0, 0];
        return [r, g, b].map((value, i) => alpha * value + (1 - alpha) * under[i]);
    };
    const linear = (value) => (value <= 10 ? value / 3294.6 : ((value / 255 + 0.055) / 1.055) ** 2.4);
    const luminance = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
    return [...document.querySelectorAll("body *")].filter((node) => node.checkVisibility()).map((node) => {
        const ratio = luminance(channels(getComputedStyle(node).color)) / luminance(behind(node));
        return [Math.max(ratio, 1 / ratio), node.outerHTML];
    }).sort((a, b) => a[0] - b[0])[0];
}"""


def test_text_is_readable_in_light_and_dark(page, stand_in):
    stand_in.answers.extend([reply(pointer=POINTER), error(500, "no")])
    say(page, "one")
    say(page, "two")
    page.click("summary")
    expect(page.locator(".words")).to_have_count(2)
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        ratio, where = page.evaluate(WORST_CONTRAST)
        assert ratio >= 4.5, (scheme, where)


def test_the_page_with_the_real_server(visit, server):
    page = visit(server)
    assert page.reload().headers["content-security-policy"] == POLICY
    expect(page.locator("#notice")).to_have_text(care.NOTICE)
    say(page, MARKUP)
    expect(page.locator(".user")).to_have_text([MARKUP])
    page.click("summary")
    expect(page.locator(".chosen span")).to_have_text(page.inner_text(".assistant"))
    expect(page.locator(".global_attention")).to_contain_text("</b>")
    say(page, "I want to kill myself")
    expect(page.locator(".pointer")).to_have_text([care.CRISIS_MESSAGE])
    assert "tel:988" in addresses(page.locator(".pointer"))
    assert (page.locator(".assistant").count(), page.locator("img, b").count(), page.title()) == (1, 0, "GLHG")
