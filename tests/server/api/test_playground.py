"""In headless Chromium, against the real server."""

import json
import os
import re
import subprocess
import sys
import uuid

import httpx
import pytest
from playwright.sync_api import expect

from server.api.playground import FILES, FOLDER
from tests.support.browser import DESKTOP, PHONE, Playground, chromium

QUESTION = "Who wrote Emma?"
MARKUP = "<img src=x>é"
# Notes how many tokens each answer has, whenever either grows.
WATCH_ANSWERS = """pair => {
  window.lengths = [];
  const note = () => lengths.push([...pair.querySelectorAll('.text')].map(t => t.children.length));
  new MutationObserver(note).observe(pair, {childList: true, subtree: true});
}"""


# No wider than the module: while Playwright runs, other tests could not start an event loop.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        permissions = ["clipboard-read", "clipboard-write"]
        yield browser.new_context(
            viewport=DESKTOP, permissions=permissions, reduced_motion="reduce"
        )


@pytest.fixture
def tab(browser, server):
    """A test that expects a refusal takes it out of `refusals`."""
    with browser.new_page() as page:
        tab = Playground(page, server)
        yield tab
    assert (tab.problems, tab.refusals) == ([], [])


@pytest.fixture
def namespace(server):
    name = uuid.uuid4().hex
    yield name
    server.http.delete(f"/v1/namespaces/{name}")


@pytest.fixture
def believe(server, namespace):
    def believe(statement, prior, **fields):
        body = {"statement": statement, "prior": prior, "namespace": namespace, **fields}
        return server.http.post("/v1/beliefs", json=body).raise_for_status().json()["id"]

    return believe


def test_files_need_no_key_and_allow_no_other_source(server):
    assert set(FILES.values()) == set(FOLDER.iterdir())
    with httpx.Client(base_url=server.url) as stranger:
        for path, file in FILES.items():
            response = stranger.get(path)
            assert response.content == file.read_bytes()
            assert "default-src 'none'" in response.headers["content-security-policy"]
        assert stranger.post("/").status_code == 401
        assert stranger.get("/playground/missing.js").status_code == 401
    assert server.http.get("/playground/missing.js").status_code == 404


def test_asks_for_the_key_and_keeps_it_in_the_tab(tab, server):
    tab.page.goto(server.url)
    expect(tab["#dialog"]).to_contain_text("needs its API key")
    tab.page.keyboard.press("Escape")
    expect(tab["#connecting .error"]).to_contain_text("needs its API key")
    tab.button("Try again").click()
    tab.answer_dialog("wröng ключ")
    expect(tab["#dialog"]).to_contain_text("That key was refused")
    tab.answer_dialog(server.key)
    expect(tab["#stock"]).to_contain_text("The answer will appear here.")
    expect(tab["#stock"]).to_be_visible()
    assert server.key not in tab.page.content() + tab.page.url
    assert tab.page.evaluate("localStorage.length + document.cookie.length") == 0

    tab.page.reload()
    expect(tab["#stock"]).to_be_visible()
    tab.button("Forget key").click()
    expect(tab["#dialog[open]"]).to_contain_text("needs its API key")
    assert set(tab.refusals) == {401}
    tab.refusals.clear()


def test_answers_stream_side_by_side_shaded_by_risk(tab, server):
    tab.open()
    editors = [one["id"] for one in server.http.get("/v1/editors").json()["data"]]
    expect(tab["#editor option"]).to_have_text(editors)
    tab["#editor"].select_option("truthx")
    tab.tab_to("#strength")
    tab.page.keyboard.press("ArrowRight")
    tab[".pair"].evaluate(WATCH_ANSWERS)
    replies = []
    tab.page.on("request", lambda request: replies.append(request.post_data_json))
    tab.ask("Why do bulls hate red?", max_tokens=6)

    assert [one["truth"] for one in replies] == [
        {"strength": 0, "risk": "tokens"},
        {"strength": 1.25, "editor": "truthx", "risk": "tokens"},
    ]
    assert any(min(both) > 0 and max(both) < 6 for both in tab.page.evaluate("lengths"))
    left, right = tab["#stock"].bounding_box(), tab["#steered"].bounding_box()
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]
    expect(tab[".answer .score"]).to_have_text([re.compile(r"Answer risk \d+%")] * 2)
    expect(tab["#stock"]).to_contain_text("Cut off at the token limit.")

    read = "all => all.map(e => [parseInt(e.dataset.risk), getComputedStyle(e).backgroundColor])"
    low, medium, high = (colour for _, colour in tab["#legend > span"].evaluate_all(read)[:3])
    assert len({low, medium, high}) == 3
    for risk, colour in tab[".text span"].evaluate_all(read):
        if risk not in (40, 70):  # rounded from either side
            assert colour == (low if risk < 40 else medium if risk < 70 else high)

    tab.tab_to("#steered .text")
    tab.page.keyboard.press("End")
    last = tab["#steered .text span"].last
    expect(tab["#steered .readout"]).to_contain_text(last.get_attribute("data-risk"))


def test_copied_code_runs(tab, server):
    question = 'Who\'s "$HOME" `id` \\n é?\nSay.'
    tab.open()
    tab["#max-tokens"].fill("2")
    tab["#question"].fill(question)

    def run_copy(language, *command):
        tab.button(language).click()
        tab.button("Copy").click()
        expect(tab["#copied"]).to_have_text("Copied")
        code = tab.page.evaluate("navigator.clipboard.readText()")
        env = os.environ | {"TRUTHSERVE_API_KEY": server.key}
        return subprocess.check_output([*command, code], env=env, text=True)

    reply = json.loads(run_copy("curl", "sh", "-c"))
    chat = {"messages": [{"role": "user", "content": question}]}
    assert (
        reply["usage"]["prompt_tokens"] == server.http.post("/tokenize", json=chat).json()["count"]
    )
    text, risk = run_copy("Python", sys.executable, "-c").rsplit("\nrisk: ", 1)
    assert text == reply["choices"][0]["message"]["content"]
    assert risk.strip() == "None" or 0 <= float(risk) <= 1


def test_answers_that_are_withheld_refused_stopped_or_unreachable(tab):
    tab.open()
    tab["#max-risk"].fill("0")
    tab.ask(QUESTION, max_tokens=4)
    expect(tab["#steered .text"]).to_contain_text("The answer was withheld")
    expect(tab["#steered .text span"]).to_have_count(0)
    tab["#max-risk"].clear()

    tab.ask(QUESTION, max_tokens=10**6)
    expect(tab[".answer .error"]).to_contain_text(["1000000"] * 2)
    assert [tab.refusals.pop(), tab.refusals.pop()] == [400, 400]

    tab["#max-tokens"].fill("500")
    tab.button("Why do bulls hate red?").click()
    tab.button("Stop").click()
    expect(tab[".answer .status"]).to_have_text(["Stopped."] * 2)

    tab.page.route("**/chat/completions", lambda route: route.abort())
    tab.ask(QUESTION, max_tokens=4)
    expect(tab[".answer .error"]).to_contain_text(["cannot be reached"] * 2)


def test_evidence_and_assertions_move_a_belief_and_its_dependent(tab, namespace):
    tab.open("beliefs")
    tab.button("New namespace").click()
    tab.answer_dialog(namespace)
    expect(tab["#namespace"]).to_have_value(namespace)
    expect(tab["#no-beliefs"]).to_be_visible()
    expect(tab["#nothing-open"]).to_be_visible()
    tab.submit("#add", statement="It rained overnight.", prior=20)
    confidence, dependent = tab["#confidence strong"], tab["#dependents li"]
    expect(confidence).to_have_text("20.0%")

    tab["#dependents summary"].click()
    tab.submit("#add-dependent", statement="The match is cancelled.", prior=90)
    at_first = dependent.locator("strong").inner_text()

    tab["#evidence summary"].click()
    tab.submit("#add-evidence", text="The street is wet.", if_true=80)
    expect(tab["#evidence .error"]).to_have_text("Give both chances, or neither.")
    tab.submit("#add-evidence", if_false=20)
    expect(confidence).to_have_text("50.0%")
    expect(tab["#confidence .up"]).to_have_text("▲ 30.0")
    expect(dependent.locator(".up")).to_be_visible()

    tab.button("Assert false").click()
    expect(confidence).to_have_text("0.0%")
    expect(dependent.locator(".down")).to_be_visible()
    tab.button("Follow evidence").click()
    expect(confidence).to_have_text("50.0%")

    dependent.click()
    expect(tab["#statement"]).to_have_text("The match is cancelled.")
    tab["#proof > summary"].click()
    tab.page.get_by_text("Why that is 50.0% likely").click()
    expect(tab["#proof details li"]).to_contain_text(["Starting point", "The street is wet."])
    tab.page.go_back()

    tab.button("Retract: The street is wet.").click()
    tab.button("Retract").click()
    expect(confidence).to_have_text("20.0%")
    expect(dependent.locator("strong")).to_have_text(at_first)
    tab["#history > summary"].click()
    expect(tab["#history b"]).to_have_text(
        ["Created", "Evidence added", "Asserted false", "Assertion lifted", "Evidence retracted"]
    )

    tab.submit("#add", statement="It rained overnight.", prior=70)
    expect(tab["#add .error"]).to_contain_text("prior")
    expect(tab["#add .error"]).to_be_in_viewport()
    assert tab.refusals.pop() == 409
    tab.submit("#search", q="Is the match on?")
    expect(tab["#list .words"].first).to_have_text("The match is cancelled.")

    tab.button("Delete").click()
    tab["#dialog-accept"].click()
    expect(tab["#namespace option:checked"]).to_have_text(f"{namespace} (1)")
    tab.page.goto(f"{tab.server.url}/#beliefs/missing")
    expect(tab["#opening .error"]).to_be_visible()
    assert tab.refusals.pop() == 404


def test_learns_from_a_text_checks_another_and_grounds_an_answer(tab, namespace, believe):
    tab.open(f"beliefs/{believe('Kim owns a kayak.', 0.95)}")

    def read(text, button):
        tab["#passage"].fill(text)
        tab.button(button).click()
        tab.wait_until_idle()

    read("Orla lives in Leeds.", "Learn from it")
    expect(tab["#findings a"]).to_contain_text(["Orla lives in Leeds"])
    expect(tab["#list a"]).to_have_count(2)
    read("Kim owns a kayak. Kim does not own a kayak. Mars has two moons.", "Check its claims")
    expect(tab["#findings .verdict"]).to_contain_text(["supported", "contradicted", "unknown"])
    expect(tab["#findings .unknown"]).to_be_in_viewport()
    tab.button("Assert true").click()
    expect(tab["#findings"]).to_be_empty()

    tab["#to-compare"].click()
    tab["#ground"].select_option(namespace)
    tab.ask("What does Kim own?", max_tokens=1)
    expect(tab["#snippet"]).to_contain_text(f'"beliefs": "{namespace}"')
    expect(tab[".grounds a"]).to_have_text(["Kim owns a kayak.100.0%"])
    tab["#steered .grounds a"].click()
    expect(tab["#statement"]).to_be_focused()


def test_keyboard_alone_on_a_phone(tab, believe):
    first = believe("Kim owns a kayak.", 0.5, assumptions=[])
    tab.page.set_viewport_size(PHONE)
    tab.open(f"beliefs/{first}")
    keyboard = tab.page.keyboard

    def press(selector):
        tab.tab_to(selector)
        keyboard.press("Enter")

    expect(tab["#statement"]).to_be_focused()
    press("#actions [value=true]")
    expect(tab["#confidence strong"]).to_have_text("100.0%")
    expect(tab.button("Assert true")).to_be_focused()
    press("#history > summary")
    expect(tab["#history li"]).to_have_count(2)
    press("#back")
    expect(tab["#listing-title"]).to_be_focused()
    expect(tab["#detail"]).to_be_hidden()
    press("#list a")
    expect(tab["#statement"]).to_be_focused()
    press("#to-compare")
    expect(tab["#question"]).to_be_visible()
    press("#code [value=curl]")
    expect(tab["#snippet"]).to_contain_text("curl ")


def test_markup_stays_text_and_long_words_fit_a_phone(tab, believe):
    statement = f"{MARKUP} {'w' * 80}"
    weights = {"likelihood_if_true": 0.8, "likelihood_if_false": 0.2}
    evidence = [{"text": statement, "source": MARKUP, **weights}]
    tab.page.set_viewport_size(PHONE)
    tab.open(f"beliefs/{believe(statement, 0.5, evidence=evidence)}")

    def assert_shown_as_text(*selectors):
        for selector in selectors:
            expect(tab[selector]).to_contain_text(MARKUP)
        expect(tab["main img, dialog img"]).to_have_count(0)
        assert not tab.scrolls_sideways()

    tab["#proof > summary"].click()
    tab["#history > summary"].click()
    tab["#evidence li button"].click()
    assert_shown_as_text("#statement", "#evidence li small", "#proof", "#history", "#dialog")
    tab.button("Cancel").click()
    tab["#back"].click()
    assert_shown_as_text("#list")

    def dictate(route):
        forced = route.request.post_data_json | {"structured_outputs": {"choice": [MARKUP]}}
        route.continue_(post_data=json.dumps(forced))

    tab.page.route("**/chat/completions", dictate)
    tab["#to-compare"].click()
    tab.ask(MARKUP, max_tokens=20)
    assert_shown_as_text("#stock .text", "#steered .text", "#snippet")
    expect(tab["#steered .text"]).to_be_in_viewport()
