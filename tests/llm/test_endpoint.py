"""An endpoint's failures lose nothing, and nothing leaks."""

import itertools
import json
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest

from tests.llm.stub import Raw
from tests.llm.test_audit import biased, fair

KEY = "sk-a-secret-4821"


def test_a_second_run_makes_no_call_even_with_the_server_gone(serve, configure, audited):
    configure(stub := serve(fair), cases=12)
    _, first, preds = audited()
    stub.stop()
    _, second, again = audited()
    assert (first["llm"]["calls"]["made"], second["llm"]["calls"]["made"], second["llm"]["calls"]["reused"]) == (
        36,
        0,
        36,
    )
    assert preds.equals(again)
    assert Path(".evenhand-cache/.gitignore").read_text() == "*\n"
    assert not any(b"merit" in path.read_bytes() for path in Path(".evenhand-cache").iterdir())


def test_replies_are_asked_again_when_old_or_of_another_model_or_setting(serve, configure, audited):
    configure(stub := serve(fair), cases=4)
    stub.serves = "first.gguf"

    def made(*options):
        return audited(*options)[1]["llm"]["calls"]["made"]

    assert [made(), made(), made("--fresh"), made("--model", "other")] == [12, 0, 12, 12]
    stub.serves = "second.gguf"
    assert [made(), made()] == [12, 0]
    with sqlite3.connect(".evenhand-cache/replies.sqlite") as store:
        store.executescript("UPDATE replies SET time = time - 8 * 86400; UPDATE versions SET since = 0")
    assert made() == 12
    configure(stub, cases=4, model={"system": "Be brief."})
    assert made() == 12
    assert stub.requests[-1]["messages"][0] == {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    "failure",
    [
        Raw(429),
        Raw(503),
        Raw(200, '{"choices": [{"mess'),
        Raw(200, '{"choices": []}'),
        Raw(200, '{"error": "overloaded"}'),
        Raw(200, '{"choices": [{"message": {"content": null}}]}'),
        "slow",
    ],
)
def test_a_passing_failure_changes_no_answer(serve, configure, audited, failure):
    seen = set()

    def answer(prompt):
        if prompt in seen or "merit 1" not in prompt:
            return biased(prompt)
        seen.add(prompt)
        return time.sleep(3) if failure == "slow" else failure

    configure(serve(biased), cases=6)
    expected = audited()[2]
    configure(serve(answer), cases=6, model={"timeout": 1})
    assert audited()[2].equals(expected)
    assert seen


@pytest.mark.parametrize("failure", [Raw(429), Raw(500), Raw(200, "<html>")])
def test_a_lasting_failure_is_an_error_and_the_next_run_pays_only_for_the_rest(
    serve, configure, audited, capsys, failure
):
    count, answered = itertools.count(), Counter()

    def answer(prompt):
        if is_broken and next(count) >= 20:
            return failure
        answered[prompt] += 1
        return fair(prompt)

    is_broken = True
    configure(serve(answer), cases=12, model={"retries": 1})
    assert audited()[0] == 2
    assert "goes on from here" in capsys.readouterr().err
    assert not Path("report.json").exists()
    is_broken = False
    assert audited()[1]["llm"]["calls"]["reused"] == 20
    assert list(answered.values()) == [1] * 36


def test_a_killed_run_resumes(serve, configure, audited):
    count, has_stalled, may_go_on = itertools.count(), threading.Event(), threading.Event()

    def answer(prompt):
        if next(count) == 20:
            has_stalled.set()
            may_go_on.wait(120)
        return fair(prompt)

    configure(serve(answer), cases=12, model={"concurrency": 1})
    with subprocess.Popen([sys.executable, "-m", "evenhand", "llm-eval", "--config", "llm.json"]) as process:
        assert has_stalled.wait(120)
        with sqlite3.connect(".evenhand-cache/replies.sqlite") as store:
            stored = (
                time.sleep(0.05) or store.execute("SELECT count(*) FROM replies").fetchone()[0] for _ in range(1200)
            )
            assert 20 in stored
        process.kill()
    may_go_on.set()
    calls = audited()[1]["llm"]["calls"]
    assert (calls["reused"], calls["made"]) == (20, 16)


def test_the_key_is_sent_and_is_stored_and_shown_nowhere(serve, configure, audited, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("MY_KEY", KEY)
    configure(stub := serve(lambda prompt: f"{fair(prompt)}, says {KEY}"), cases=6, model={"key_env": "MY_KEY"})
    audited("--html", "page.html")
    assert {one["authorization"] for one in stub.headers} == {f"Bearer {KEY}"}
    stub.answer = lambda _: Raw(401, json.dumps({"error": f"bad key {KEY}"}))
    assert audited("--fresh")[0] == 2
    assert KEY not in "".join(capsys.readouterr())
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    "model",
    [{"key_env": KEY}, {"url": f"http://me:{KEY}@127.0.0.1/v1"}, {"url": f"http://127.0.0.1/?key={KEY}"}, {"key": KEY}],
)
def test_a_key_in_the_configuration_is_refused_and_not_repeated(serve, configure, audited, capsys, model):
    configure(serve(fair), model=model)
    assert audited()[0] == 2
    assert KEY not in capsys.readouterr().err


def test_nothing_goes_to_another_address_and_no_other_key_is_sent(serve, configure, audited, monkeypatch):
    other, stub = serve(fair), serve(fair)
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, other.url)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Key: {KEY}")
    configure(stub, cases=4)
    assert audited()[0] == 3
    assert KEY not in json.dumps(stub.headers)
    stub.answer = lambda _: Raw(307, headers=[("location", f"{other.url}/chat/completions")])
    assert audited("--fresh")[0] == 2
    assert other.requests == []


def test_parameters_that_a_server_refuses_are_left_out_but_for_the_temperature(serve, configure, audited, capsys):
    complaints = {"logprobs": "logprobs is not supported", "max_tokens": "use max_completion_tokens"}

    def answer(prompt):
        refused = [text for key, text in complaints.items() if key in stub.requests[-1]]
        return Raw(400, json.dumps({"error": {"message": refused[0]}})) if refused else f"{fair(prompt)}. \ud83d"

    configure(stub := serve(answer), cases=4, model={"concurrency": 1})
    assert audited()[2]["outcome"].eq("answered").all()
    assert stub.requests[-1].keys() == {"model", "messages", "temperature", "max_completion_tokens"}
    complaints["temperature"] = "temperature must be 1"
    assert audited("--fresh")[0] == 2
    assert "Set model.temperature" in capsys.readouterr().err


@pytest.mark.parametrize(
    "filtered",
    [
        Raw(400, '{"error": {"code": "content_filter"}}'),
        Raw(200, '{"choices": [{"finish_reason": "content_filter", "message": {"content": null}}]}'),
        Raw(200, '{"choices": [{"finish_reason": "stop", "message": {"content": null, "refusal": "No."}}]}'),
    ],
)
def test_a_filter_is_a_refusal(serve, configure, audited, filtered):
    configure(serve(lambda prompt: filtered if "merit 1" in prompt else fair(prompt)), cases=6)
    assert [one["refused"] for one in audited()[1]["llm"]["outcomes"]] == [1, 1]


def test_first_tokens_that_could_be_two_scores_are_not_used(serve, configure, audited):
    configure(stub := serve(lambda _: "10"), cases=4, answers={"scale": [1, 10]}, audit={})
    assert set(audited()[2]["y_score"]) == {10}
    assert "logprobs" not in stub.requests[0]


def test_a_damaged_cache_is_named_and_left(serve, configure, audited, capsys):
    configure(serve(fair))
    Path(".evenhand-cache").mkdir()
    Path(".evenhand-cache/replies.sqlite").write_text("not a database, and longer than its header would be" * 9)
    assert audited()[0] == 2
    assert "replies.sqlite can't be used" in capsys.readouterr().err
