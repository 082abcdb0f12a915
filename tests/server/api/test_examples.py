import os
import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[3] / "examples"


def run(server, name, *arguments, typed=""):
    return subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments],
        env=os.environ | {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": server.key},
        input=typed,
        text=True,
        stdout=subprocess.PIPE,
        check=True,
    ).stdout


def test_headers(server):
    stock, steered = re.findall(r"strength \d, risk 0\.\d+: (.+)", run(server, "headers.py"))
    assert stock != steered


def test_risk_gate(server):
    printed = run(server, "risk_gate.py")
    assert re.search("^Answered: .*Paris", printed, re.MULTILINE)
    assert "For a person: Who founded" in printed


def test_assistant_remembers_across_chats(server):
    typed = "What is the name of my dog?\nMy dog is called Brisket.\nWhat is the name of my dog?\n"
    before, after = run(server, "assistant.py", "dog owner", typed=typed).split("The user's dog", 1)
    assert "Brisket" not in before
    assert "Brisket" in after.splitlines()[-1]
