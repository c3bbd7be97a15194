import pytest

from tests.support.asking import Answer, ask


@pytest.fixture
def why(dump):
    """`why` on a dump of these objects."""

    def answer(subject, *objects):
        return Answer(ask("why", *filter(None, [subject]), "-f", dump(*objects), "-o", "json"))

    return answer


@pytest.fixture
def tells(why):
    def check(story):
        answer = why(story.subject, *story.objects)
        assert answer.codes[: len(story.codes)] == story.codes
        assert answer.lacks(story.mentions) == []
        assert answer.tolerating == {story.tolerate} - {None}
        assert answer.healthy == (story.codes[0] in ("nothing-wrong", "deleted"))
        assert {finding["certainty"] for finding in answer.findings} <= {"proven", "inferred"}
        # Asked about everything, it must find a fault too.
        assert answer.healthy or not why(None, *story.objects).healthy

    return check
