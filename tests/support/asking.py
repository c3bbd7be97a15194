"""Commands run in process, and what a diagnosis is judged by."""

import json

from click.testing import CliRunner

from tests.support.command import Result
from tolerate.cli.main import tolerate


def ask(*arguments):
    done = CliRunner().invoke(tolerate, [*map(str, arguments)], catch_exceptions=False)
    return Result(done.exit_code, done.stdout, done.stderr)


class Answer:
    def __init__(self, result):
        self.code, self.report = result.code, result.json
        self.findings = self.report["findings"]
        self.codes = [finding["code"] for finding in self.findings]
        remedies = [finding["remedy"] for finding in self.findings]
        self.tolerating = {remedy["target"] for remedy in remedies if remedy["action"] == "tolerate"}
        self.healthy = self.code == 0 and all(finding["severity"] == "info" for finding in self.findings)

    def lacks(self, words):
        """Those that the first three findings do not mention."""
        said = json.dumps(self.findings[:3]).lower()
        return [word for word in words if word.lower() not in said]
