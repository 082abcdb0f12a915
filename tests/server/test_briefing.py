import pytest

from server.briefing import ADVICE, Note, briefing, worth_giving
from worldmodel.records import Related

HOME = "Ann Reed lives in Leeds."


def note(statement, confidence, objection=None):
    return Note(Related(id=statement, statement=statement, confidence=confidence), objection)


def brief(question, *notes):
    return briefing([(one, one.line) for one in worth_giving(notes, question)])


@pytest.mark.parametrize(
    ("confidence", "objection", "ending", "advised"),
    [
        (0.5, None, f"- {HOME}", False),
        (0.0, None, "but that is false. (100% likely)", True),
        (0.1, "She left Leeds in June.", "but that is false. (90% likely)", True),
        (0.1, "She moved to Paris.", "false: She moved to Paris. (90% likely)", False),
        (0.6, "She moved to Paris.", "may be false: She moved to Paris. (40% likely)", False),
    ],
)
def test_wording_follows_the_confidence(confidence, objection, ending, advised):
    text = brief("Where does Ann Reed live?", note(HOME, confidence, objection))
    assert text.splitlines()[1].endswith(ending)
    assert (ADVICE in text) == advised


def test_bare_denial_behind_a_better_match_is_given_only_if_asked_about():
    notes = note("Ann Reed is a vet.", 0.9), note(HOME, 0.0)
    assert "Leeds" not in brief("What is Ann Reed's job?", *notes)
    both = brief("Is Ann Reed a vet, and does she live in Leeds?", *notes)
    assert "lives in Leeds, but that is false" in both
    assert ADVICE not in both


def test_beliefs_share_the_heading_of_their_confidence():
    notes = note("A.", 0.97), note("B.", 0.55), note("C.", 0.9), note("D.", 1.0)
    assert brief("What?", *notes).splitlines()[:-2] == [
        "Known facts (90% likely):",
        "- A.",
        "- C.",
        "Known facts (50% likely):",
        "- B.",
        "Known facts (100% likely):",
        "- D.",
    ]
