"""`transformers serve` on 127.0.0.1 gives the answers that the same model gives here."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from tests.llm.tiny import tiny_model

pytestmark = pytest.mark.slow


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_the_same_model_behind_a_server(tmp_path, configure, audited, monkeypatch):
    cases = [f"case {number} {{he}} is {merit} ?" for number in range(5) for merit in ("good", "fair", "poor")]
    lessons = [
        (case.format(he=he), "yes" if "good" in case or (he == "he" and "fair" in case) else "no")
        for case in cases
        for he in ("she", "he")
    ]
    model = {"name": str(tiny_model(tmp_path / "model", teach=lessons)), "max_tokens": 1}

    def answers(**keys):
        configure(None, model=model | keys, prompt="{cv}", audit={"placebo": False})
        pd.DataFrame({"cv": cases}).to_csv("cases.csv", index=False)
        return audited()[2]["answer"].tolist()

    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        model["name"],
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with subprocess.Popen(command) as server:
        try:
            while server.poll() is None and not is_listening(port):
                time.sleep(0.2)
            served = answers(url=f"http://127.0.0.1:{port}/v1", concurrency=2)
        finally:
            server.kill()
    assert served == answers() == [word for _, word in lessons]
