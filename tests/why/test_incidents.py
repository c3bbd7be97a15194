"""Public bug reports, rebuilt as dumps. Their answers are model-labelled."""

import yaml

from tests.support.asking import Answer, ask

# `why` does not model these mechanisms yet. Each must leave the list when it gets its answer.
UNANSWERED = {
    "25-acacia",
    "29-catalpa",
    "30-dogwood",
    "32-ginkgo",
    "34-hickory",
    "36-jacaranda",
    "39-mulberry",
    "40-sequoia",
}


def faults_in_answer(folder):
    expected = yaml.safe_load((folder / "expected.yaml").read_text())
    answer = Answer(ask("why", expected["subject"], "-f", folder / "cluster.yaml", "-o", "json"))
    faults = {
        "healthy": answer.healthy != expected["healthy"],
        "mentions": answer.lacks(expected["mentions"]),
        "tolerate": answer.tolerating ^ ({expected["tolerate"]} - {None}),
    }
    return {key: fault for key, fault in faults.items() if fault}


def test_every_incident_gets_its_answer_but_those_listed(shared):
    folders = sorted(path.parent for path in (shared / "incidents").glob("*/expected.yaml"))
    missed = {folder.name: faults for folder in folders if (faults := faults_in_answer(folder))}
    assert len(folders) > len(UNANSWERED)
    assert missed.keys() == UNANSWERED, missed
