import csv
import re
import time
from html import unescape

import pytest

from tests.edge.outputs.report.household import write_lines


class Written:
    """What one `milliflow report` left."""

    def __init__(self, folder, printed, log):
        self.folder, self.printed, self.log = folder, printed, log
        self.page = (folder / "index.html").read_text(encoding="utf-8")
        self.text = " ".join(unescape(re.sub("<.*?>", " ", self.page.split("</style>")[1])).split())

    def rows(self, name):
        """The rows under the header, as lines."""
        with (self.folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            return [",".join(row) for row in csv.reader(file)][1:]


@pytest.fixture
def report(cli, tmp_path, caplog):
    """`report(results or a path, *flags)`."""

    def call(source, *flags):
        if not hasattr(source, "exists"):
            source = write_lines(tmp_path / "results.jsonl", source)
        out = tmp_path / "report"
        status, printed, errors = cli("report", source, *flags, "--out", out, "--force")
        assert status == 0, errors
        return Written(out, printed, caplog.text)

    return call


@pytest.fixture
def time_zone():
    with pytest.MonkeyPatch.context() as patch:

        def choose(name):
            patch.setenv("TZ", name)
            time.tzset()

        yield choose
    time.tzset()
