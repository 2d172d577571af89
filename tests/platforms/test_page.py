"""The chat page, in headless Chromium, against the real server."""

import re
import shutil

import pytest
from builds import install_packages
from cued_models import write_cued_model
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright
from serving import eventually, serve
from tiny_models import tiny_model

TEMPLATE = (
    "{% for m in messages %}"
    "{{ raise_exception('not <b>that</b>') if m.content == 'refuse' else m.content }}"
    "{% endfor %}"
)
# Nothing is ever meant to reach /trap, which is on the server itself.
HOSTILE = [
    "<script>window.ran = 1</script> <img src=/trap onerror='window.ran = 1'>",
    "</div></article><iframe src=/trap></iframe> <style>@import '/trap';</style>",
    "<svg onload='window.ran = 1'> <meta http-equiv=refresh content='0;url=/trap'>",
    "[a](javascript:window.ran=1) [b](JaVaScRiPt:window.ran=1) <javascript:window.ran=1>",
    "[a](data:text/html,x) [b](/trap) ![c](/trap) [d](&#106;avascript:window.ran=1)",
    "<a id=message href=/trap>x</a> <form action=/trap> <base href=/trap> &lt;b&gt;",
    '\n\ndata: [DONE]\n\ndata: {"error": {"message": "forged"}}',
]
CODE = "if a < b:\n    print('<b>')"
SCRIPTS = [
    ["Hello", "<think>", "A *greeting*.", "</think>", "Hi, **", "you** there."],
    ["Code", "```<b>py\n", CODE, "\n```"],
    ["Forever", "Start.\n\n", "and on ", "and on "],
    *(
        [f"Attack {i}", f"<think>{text}</think>", text, f" End of {i}."]
        for i, text in enumerate(HOSTILE)
    ),
]
OTHER = "<i>other"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_cued_model(tmp_path_factory.mktemp("models") / "first", TEMPLATE, SCRIPTS)


@pytest.fixture(scope="module")
def server(model):
    other = write_cued_model(model.with_name("other"), TEMPLATE, [["Hello", "I am another."]])
    flags = "-m", model, "-m", f"{OTHER}={other}", "--device", "cpu", "--threads", 1
    with serve(None, tiny_model("encoder"), *flags) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    install_packages("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def tab(browser):
    """No script may fail, nor try what the page's policy forbids."""
    faults = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", lambda line: "Failed to load" in line.text or faults.append(line.text))
        yield tab
    assert faults == []


@pytest.fixture
def page(tab, server):
    """It may ask only for its own files and the two routes."""
    urls = []
    tab.on("request", lambda request: urls.append(request.url))
    tab.goto(server.url)
    expect(tab.get_by_label("Model")).to_have_value("first")
    yield tab
    own = re.escape(server.url) + r"/(|page/\w+\.\w+|v1/models|v1/chat/completions)"
    assert [url for url in urls if not re.fullmatch(own, url)] == []


def message_box(page):
    return page.get_by_label("Message", exact=True)


def send(page, text):
    """The body of the request."""
    message_box(page).fill(text)
    with page.expect_request("**/v1/chat/completions") as request:
        message_box(page).press("Enter")
    return request.value.post_data_json


def ask(page, text):
    body = send(page, text)
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    return body


def change_settings(page, values):
    page.get_by_role("button", name="Settings").click()
    for label, value in values.items():
        field = page.get_by_label(label)
        (field.select_option if label in ("Theme", "Reasoning effort") else field.fill)(value)
    page.get_by_role("button", name="Done").click()


def test_a_conversation_with_folded_reasoning(page):
    assert set(ask(page, "Hello")) == {"model", "messages", "stream", "stream_options"}
    assert page.locator(".answer p").inner_html() == "Hi, <strong>you</strong> there."
    expect(page.locator(".figures")).to_have_text(re.compile(r"^6 tokens · [\d.]+ tokens/s$"))
    expect(page.locator(".reasoning")).to_be_hidden()
    page.get_by_text("Reasoning", exact=True).click()
    expect(page.locator(".reasoning em")).to_be_visible()

    reply = {"content": "Hi, **you** there.", "reasoning_content": "A *greeting*."}
    assert ask(page, "Code")["messages"] == [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", **reply},
        {"role": "user", "content": "Code"},
    ]
    expect(page.locator(".caption")).to_contain_text("<b>py")
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == CODE

    page.get_by_role("button", name="New chat").click()
    assert len(ask(page, "Hello")["messages"]) == 1


def test_shift_enter_begins_a_line(page):
    for key in "Enter", "a", "Shift+Enter", "b":
        message_box(page).press(key)
    expect(message_box(page)).to_have_value("a\nb")
    expect(page.locator("article")).to_have_count(0)


@pytest.mark.parametrize(("button", "messages"), [("Stop", 3), ("New chat", 1)])
def test_a_reply_streams_until_it_is_stopped(page, server, button, messages):
    cancelled = server.metric("wick_replies_cancelled_total")
    send(page, "Forever")
    expect(page.locator(".answer")).to_contain_text("and on and on")
    page.get_by_text("Start.").select_text()
    expect(page.locator(".figures")).not_to_have_text(page.locator(".figures").inner_text())
    assert page.evaluate("getSelection().toString()").strip() == "Start."
    page.get_by_role("button", name=button).click()
    eventually(lambda: server.metric("wick_replies_cancelled_total") == cancelled + 1)
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    expect(page.get_by_text("stopped")).to_have_count(int(button == "Stop"))
    assert len(ask(page, "Hello")["messages"]) == messages


def test_the_picker_has_the_models_that_chat(page):
    expect(page.locator("#model option")).to_have_text(["first", OTHER])
    page.get_by_label("Model").select_option(OTHER)
    change_settings(page, {})
    ask(page, "Hello")
    expect(page.locator(".answer")).to_have_text("I am another.")


def test_settings_are_sent_and_remembered(page):
    numbers = {"Temperature": "0", "Top-p": "0.5", "Max tokens": "3"}
    change_settings(page, {"System message": "Be brief.", "Reasoning effort": "Low", **numbers})
    page.reload()
    body = ask(page, "Forever")
    assert body["messages"][0] == {"role": "system", "content": "Be brief."}
    sent = [body[name] for name in ("temperature", "top_p", "max_tokens", "reasoning_effort")]
    assert sent == [0, 0.5, 3, "low"]
    expect(page.locator(".figures")).to_have_text(re.compile("^3 tokens.*reached the limit$"))


def test_light_and_dark(page):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", colour))) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    change_settings(page, {"Theme": "Light"})
    assert not is_dark()


def test_a_refused_message_is_given_back(page):
    ask(page, "refuse")
    expect(page.get_by_role("alert")).to_contain_text("not <b>that</b>")
    expect(message_box(page)).to_have_value("refuse")
    assert len(ask(page, "Hello")["messages"]) == 1
    expect(page.get_by_role("alert")).to_be_empty()


def test_the_key_is_asked_for_and_kept_only_in_the_tab(tab, model):
    with serve(model, "--device", "cpu", "--api-key", "s3cret") as server:
        tab.goto(server.url)
        expect(tab.get_by_label("API key")).to_be_focused()
        tab.keyboard.type("s3cret\n")
        expect(tab.get_by_label("Model")).to_have_value("first")
        ask(tab, "Hello")
        expect(tab.locator(".answer")).to_have_text("Hi, you there.")
        assert "s3cret" not in tab.url + str(tab.context.storage_state()) + server.log()


@pytest.mark.parametrize("index", range(len(HOSTILE)))
def test_hostile_text_stays_text(page, index):
    text = HOSTILE[index]
    ask(page, f"{text} Attack {index}")
    assert page.locator(".question").text_content() == f"{text} Attack {index}"
    for part, whole in (".reasoning", text), (".answer", f"{text} End of {index}."):
        assert "\n\n".join(page.locator(f"{part} > p").all_text_contents()) == whole.strip()
    assert page.locator(".question *, .reply p *").count() == 0
    assert page.evaluate("window.ran") is None


def rendered(page, markdown):
    """As HTML, without what is only there for the page."""
    script = """async (text) => {
        const { element, renderMarkdown } = await import("./page/markdown.js");
        const root = element("div", renderMarkdown(text));
        for (const box of root.querySelectorAll(".code")) box.replaceWith(box.lastChild);
        return root.innerHTML;
    }"""
    return page.evaluate(script, markdown)


def outline(html):
    """Without the layout of the source, attributes that only the page sets, and tight lists."""
    html = re.sub(r' (class|dir|rel|target|title)="[^"]*"| start="1"', "", html)
    html = re.sub(r"text-align: (\w+);", r"text-align:\1", html).replace("&quot;", '"')
    return re.sub(r"\n(?=<|$)|(?<=>)\n", "", re.sub("</?p>", "", html).replace(" />", ">"))


MARKDOWN = [
    "# One\n## Two *and* `x`\n\ntext\n\n---\n#hash",
    "*a* **b** ***c*** _d_ __e__ ~~f~~ **g *h* i** *j **k** l* **m *n*** ***o** p*",
    "snake_case_name, 2 * 3 * 4, ~5 or ~6, **open, \\*not\\*, a**b**c, **Note:** so",
    "`a * b` and `` c ` d `` and `<b>` and ` lone",
    "[a **b**](https://example.com/x_(y)) <https://example.com> [m](mailto:a@example.com)",
    "- a\n- b\n  - c\n    1. d\n    2. e\n- f\n\n3. g\n4. h\n\nafter",
    "Steps:\n1. Run\n\n   ```sh\n   ls\n     -l\n   ```\n2. Done\n* x\n* * *",
    "> a\n> > b\n>\n> - c\n\nd",
    "````md\n```\n# no\n```\n````\n~~~\n*x*\n~~~\n```py\nstill streaming",
    "Table:\n| a | b | c |\n|---|:-:|--:|\n| `x\\|y` | **2** | 3 |\n\na | b",
]


def test_markdown_is_commonmarks(page):
    reference = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    for text in MARKDOWN:
        assert outline(rendered(page, text)) == outline(reference.render(text)), text


def test_an_image_is_only_a_link(page, server):
    trap = f"{server.url}/trap"
    html = rendered(page, f'![a]({trap}) [b]({trap}"onclick="x) (see {trap}).')
    hrefs = [trap, f"{trap}&quot;onclick=&quot;x", trap]
    assert re.findall(r'<(\w+) href="([^"]*)"', html) == [("a", href) for href in hrefs]
    assert html.count('rel="noopener noreferrer"') == 3 and "<img" not in html


@pytest.mark.parametrize(
    "unit", [">", "1. ", "*a ", "**a*", "*", "[", "[a](", "`a``", "http://(", "|-\n", "- a\n ", " "]
)
def test_endless_markup_does_not_overflow_the_stack(page, unit):
    assert "the end" in rendered(page, unit * 100_000 + "\n\nthe end")
