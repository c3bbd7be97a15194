"""Public bug reports, rebuilt as dumps. Their answers are model-labelled."""

import yaml

from tests.support.asking import Answer, ask


def test_every_incident_gets_its_answer(shared, subtests):
    folders = sorted(path.parent for path in (shared / "incidents").glob("*/expected.yaml"))
    assert folders
    for folder in folders:
        with subtests.test(folder.name):
            expected = yaml.safe_load((folder / "expected.yaml").read_text())
            answer = Answer(ask("why", expected["subject"], "-f", folder / "cluster.yaml", "-o", "json"))
            assert answer.healthy == expected["healthy"]
            assert answer.lacks(expected["mentions"]) == []
            assert answer.tolerating == {expected["tolerate"]} - {None}
