"""The outcome of one check, of `setup` or of `doctor`."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "skip", "warn", "fail"]


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    detail: str
    remedy: str | None = None

    @classmethod
    def failure(cls, problem: object, remedy: str) -> "Finding":
        """Our messages are a cause and then a remedy. `remedy` is for one that gives none."""
        cause, _, own = str(problem).partition(". ")
        return cls("fail", cause, own or remedy)

    def line(self, name: str) -> str:
        """For a terminal, with any remedy on a second line."""
        verdict = "FAIL" if self.verdict == "fail" else self.verdict
        remedy = f"\n{'':20}-> {self.remedy}" if self.remedy else ""
        return f"{verdict:6}{name:14}{self.detail}{remedy}"
