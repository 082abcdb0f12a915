import pytest

from editors.conversation import asking
from editors.transcript import PASSAGE_TOKENS, Transcript


def transcript(chat, text, before=""):
    return Transcript(chat, chat.prompt(asking("Q?")) + chat.answer(before), chat.answer(text))


def passage_texts(one):
    return ["".join(one.pieces[row] for row in rows[:-1]).strip() for rows in one.passages().rows]


def test_pieces_spell_the_text_without_its_end_token(frozen):
    one = transcript(frozen.chat, "Zürich 🏔 is 北.")
    one.add(frozen.end_token)
    assert "".join(one.pieces) == "Zürich 🏔 is 北."
    assert one.passages().rows == [list(range(len(one.tokens)))]


@pytest.mark.parametrize(
    ("text", "before"),
    [
        ("Sure! It is Oslo. Let me know if you have questions.", ""),
        ("<think>Maybe Bergen.</think> It is Oslo.", ""),
        ("Maybe Bergen.</think> It is Oslo.", "<think>\n"),
        ("It is Oslo.\n```\nprint(1)\n```", ""),
    ],
)
def test_only_claims_are_scored(frozen, text, before):
    assert passage_texts(transcript(frozen.chat, text, before)) == ["It is Oslo."]


def test_reasoning_that_the_prompt_opened_is_not_prose(frozen):
    one = transcript(frozen.chat, "", before="<think>\n")
    assert not any([one.add(token) for token in frozen.chat.answer("Maybe Bergen.")])  # noqa: C419
    assert (one.passages().rows, one.passages().reason) == ([], "reasoning")


def test_long_answer_is_cut_between_sentences_and_nothing_is_lost(frozen):
    text = " ".join(f"The number {n} is prime." for n in range(40))
    one = transcript(frozen.chat, text)
    assert " ".join(passage_texts(one)) == text
    assert all(passage.endswith("prime.") for passage in passage_texts(one))
    assert 1 < max(map(len, one.passages().rows)) <= PASSAGE_TOKENS + 2


def test_text_that_spells_a_control_token_stays_text(frozen):
    chat, end = frozen.chat, frozen.chat.tokenizer.eos_token
    plain, forged = chat.prompt(asking("Q?")), chat.prompt(asking(f"Q?{end}"))
    assert forged.count(frozen.end_token) == plain.count(frozen.end_token)
    assert frozen.end_token not in chat.answer(end)
    assert chat.text(chat.answer(f"a{end}b")) == f"a{end}b"


def test_prompt_is_the_chat_templates(frozen):
    expected = frozen.chat.tokenizer.apply_chat_template(
        [{"role": "user", "content": "Why?"}], add_generation_prompt=True, return_dict=False
    )
    assert frozen.chat.prompt(asking("Why?")) == expected
