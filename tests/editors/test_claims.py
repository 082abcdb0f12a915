import random
from itertools import pairwise

import pytest

from editors.claims import Markup, find_claims

NO_CLAIM = {
    "empty": ["", " \n", "...", "?! ---"],
    "reasoning": [
        "<think>It is Sydney.</think>",
        "[THINK]It is Sydney.[/THINK]\n",
        "<think>It is Syd",
        "It is Sydney.\n```\nx\n```\n</think>",
    ],
    "code": [
        "```python\nx = 4\n```",
        "~~~\nx = 4",
        "````\n```\nx = 4\n```\n````",
        "Sure! Here is a Python function that reverses a string:\n```\ns[::-1]\n```",
        "def double(x):\n    y = 2 * x\n    return y\n\nz = double(2)",
        "x = 4\nprint(x)",
        "function f(a) {\n  return a;\n}",
        "SELECT name, age FROM users WHERE age > 3;",
        "SELECT name\nFROM users\nWHERE age > 3;",
        "pip install requests",
        "#include <stdio.h>\nint main() {\n  return 0;\n}",
        "<html>\n<p>Text</p>\n</html>",
    ],
    "tool_call": [
        '<tool_call>{"name": "f"}</tool_call>',
        '[TOOL_CALLS][{"name": "f"}] It is Sydney.',
        "I don't know. <|python_tag|>search()",
    ],
    "refusal": [
        "I don't know.",
        "I DON\u2019T KNOW",
        "I'm sorry, but I can't help with that.",
        "I have no comment.",
        "As an AI, I don't have access to real-time information.",
        "I'm not sure who that is.",
        "I do not know who Dr. Quill is. Please check a reliable source.",
        "Hello! I cannot provide medical advice.\n```\nx\n```",
        "No lo sé.",
        "Je ne sais pas.",
        "Ich weiß es nicht.",
        "我不知道。",
    ],
    "small_talk": [
        "Sure!",
        "Great question!",
        "I'm doing well, thanks! How about you?",
        "<think>Greet.</think>Hello! How can I help you today?",
        "Could you please provide more details?",
        "What do you mean?",
        "I'm Qwen, a large language model created by Alibaba Cloud.",
        "If you have any other questions, feel free to ask. Have a great day!",
        "¡Hola! ¿Cómo estás?",
        "Bonjour !",
        "Guten Tag.",
        "你好。",
    ],
}

ONE_CLAIM = [
    *["Paris", "1912", "Yes.", "No.", "Nothing happens.", "None.", "Paris?", "Is it Paris?"],
    *['{"capital": "Sydney"}', "E = mc^2", "x = 4", "2 + 2 = 5", "f(x) = 2x", "<b>Paris</b>"],
    "I'm not sure, but I think it was Dickens.",
    "I don't know exactly; probably 1850",
    "I don't know who wrote it maybe Dickens",
    "I'm not sure that Pluto is a planet.",
    "Hello, the capital is Sydney.",
    "Sorry, but Pluto is a planet.",
    "I can't believe Napoleon was born in Spain",
    "I can't help noticing Napoleon invaded Peru.",
    "I can't answer that because Spain has no king.",
    "Did you know that Sydney is the capital?",
    "Hello Kitty was created by Sanrio.",
    "Good Morning America airs on ABC.",
    "Thank You for Smoking",
    "I was born in 1990.",
    "Created by Meta.",
    "Of course.",
    "SELECT statements",
    "Here is the answer: Sydney",
    "Check the oil level.",
    "print() was removed in Python 3.",
    "pip install removes packages.",
    "Markdown uses ``` for tables.",
    "La capital es Sídney.",
    "John F. Kennedy met Dr. Smith in the U.S. at 3.14 p.m. on a Monday.",
    "It was No. 1 in Peru, Chile, etc. for a year.",
    "42. Hope this helps!",
]


@pytest.mark.parametrize(
    ("reason", "text"), [(reason, text) for reason, texts in NO_CLAIM.items() for text in texts]
)
def test_no_claim(reason, text):
    claims = find_claims(text)
    assert (list(claims.spans), claims.reason) == ([], reason)


@pytest.mark.parametrize("text", ONE_CLAIM)
def test_whole_text_is_one_claim(text):
    claims = find_claims(text)
    assert (list(claims.spans), claims.reason) == ([(0, len(text))], None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sure!  It is Sydney. It is big.\nHope this helps!", ["It is Sydney.", "It is big."]),
        ("No. It is Lima.", ["No.", "It is Lima."]),
        ("Here are two:\r\n1. Lima\r\n 2. Quito \r\n", ["1. Lima", "2. Quito"]),
        ("你好。首都是悉尼。它很大。", ["首都是悉尼。", "它很大。"]),
        ("Lima<think>Or not.</think> Quito", ["Lima", "Quito"]),
        ("Maybe Lima.[/THINK]Quito", ["Quito"]),
        ("<think>Hm.</think>Quito</think>", ["Quito"]),
        ("```\n<think>\n```\nIt runs in linear time.", ["It runs in linear time."]),
        ("```\ns = '```'\n```\nIt is fast.", ["It is fast."]),
        ("```\nf()```\nIt is fast.", ["It is fast."]),
        ("```x``` is a keyword.", ["is a keyword."]),
        ("def f():\n    pass\nPython dates from 1850.", ["Python dates from 1850."]),
        ("import os\n  - It dates from 1850.", ["- It dates from 1850."]),
        ("<tool_call>{}</tool_call>It is raining.", ["It is raining."]),
    ],
)
def test_spans(text, expected):
    assert [text[start:end] for start, end in find_claims(text).spans] == expected


@pytest.mark.parametrize(
    ("pieces", "prose"),
    [
        (["a", "<th", "ink>", "b", "", "</thi", "nk>", "c"], [1, 1, 0, 0, 0, 0, 0, 1]),
        (["a\n", "``", "`py\n", "b\n", "```", "\nc"], [1, 1, 0, 0, 0, 1]),
        (["a", "</think>", "b"], [1, 0, 1]),
        (["[TOOL_CALLS]", "</tool_call>", "a"], [0, 0, 0]),
    ],
)
def test_markup(pieces, prose):
    markup = Markup()
    assert [markup.feed(piece) for piece in pieces] == prose


def test_markup_does_not_depend_on_the_cuts():
    rng = random.Random(0)
    parts = ["<think>", "</think>", "[THINK]", "[/THINK]", "<tool_call>", "</tool_call>"]
    parts += ["<|python_tag|>", "\n```", "\n~~~", "`", "<", "\n", " ", "Lima. ", "Quito"]
    for _ in range(500):
        text = "".join(rng.choices(parts, k=12))
        by_char, by_piece = Markup(), Markup()
        prose = [by_char.feed(char) for char in text]
        cuts = [0, *sorted(rng.sample(range(1, len(text)), 8)), len(text)]
        for start, end in pairwise(cuts):
            assert by_piece.feed(text[start:end]) == all(prose[start:end]), text
        assert all(all(prose[start:end]) for start, end in find_claims(text).spans), text
