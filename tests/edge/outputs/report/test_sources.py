import json
import os
import resource
import subprocess
import sys
import tracemalloc

import pytest

from milliflow.outputs.report.snapshots import Snapshot
from milliflow.outputs.report.writer import write_report
from tests.deploy.radar import streaming
from tests.edge.outputs.report.household import Stream, someone, write_lines
from tests.edge.outputs.rooms import interrupt, logged, running
from tests.reference.replay import FOLDER

RECORDING = FOLDER / "two-people.mcap"
TABLES = ("activities", "visits", "events", "nights")
EVERYWHERE = "room.zones.All={x_m=[-9,9],y_m=[0,9]}"


def seconds(count):
    stream = Stream()
    return [stream.result(n, someone(x=n)) for n in range(count)]


def test_a_source_and_its_stored_results_give_the_same_tables(cli, report, tmp_path):
    stored = [tmp_path / "kept.jsonl", tmp_path / "kept.mcap"]
    assert cli("run", RECORDING, "--out", stored[0], "--out", stored[1])[0] == 0
    tables = [[one.rows(name) for name in TABLES] for one in map(report, (RECORDING, *stored))]
    assert tables[0] == tables[1] == tables[2]
    lines = map(json.loads, stored[0].read_text().splitlines())
    assert len(tables[0][2]) == sum(len(line["events"]) for line in lines) > 0

    # With settings, the recording's frames are run again, so its events have the new zone.
    assert "Using the results stored" in report(stored[1]).log
    again = report(stored[1], "--set", EVERYWHERE)
    assert any("zone_entered" in row for row in again.rows("events"))


def test_a_region_that_drops_every_point_is_no_empty_room(cli, report, tmp_path):
    flags, kept = ("--set", "region.x_m=[20,30]"), tmp_path / "kept.mcap"
    assert cli("run", RECORDING, *flags, "--out", kept)[0] == 0
    for written in (report(RECORDING, *flags), report(kept)):
        assert "Occupied    not known\nFalls       not known" in written.printed
        assert "the region drops nearly every point" in written.text
        assert "Sensor up 100%" not in written.text


def test_zones_drawn_later_apply_to_stored_results(report):
    stream = Stream()
    results = [stream.result(n, someone(x=n, zones=["Old"])) for n in range(5)]
    zones = "room.zones={Sofa={x_m=[0.5,2.5],y_m=[1,3]},Bed={x_m=[-3,-2],y_m=[1,3]}}"
    written = report(results, "--set", zones)
    assert written.rows("visits")[1:] == ["1,Old,0.0,4.0,end", "1,Sofa,1.0,3.0,"]
    assert "Bed never entered" in written.text


@pytest.mark.parametrize(
    ("stored", "mount", "sofa_x", "accepted"),
    [
        ("Sofa", "{position_m=[1,0,2]}", [0.5, 2.5], True),
        ("Sofa", "{position_m=[6,0,2]}", [5.5, 7.5], False),
        ("Sofa", "{position_m=[2,0,2]}", [1.5, 3.5], False),
        ("Sofa", "{}", [5.5, 7.5], False),
        ("Sofa", "{}", [1.5, 3.5], True),
        ("Other", "{yaw_rad=1.5}", [0.5, 2.5], False),
        ("Other", "{position_m=[0,0,2]}", [0.5, 2.5], True),
    ],
)
def test_zones_that_may_be_in_other_axes_than_the_results_are_refused(
    cli, tmp_path, stored, mount, sofa_x, accepted
):
    stream = Stream()
    results = [stream.result(n, someone(x=n, zones=[stored] * (n in (1, 2)))) for n in range(5)]
    (room := tmp_path / "room.toml").write_text(
        f"mount = {mount}\nroom.zones.Sofa = {{x_m = {sofa_x}, y_m = [1, 3]}}"
    )
    out = tmp_path / "out"
    command = ("report", write_lines(tmp_path / "a.jsonl", results), "--config", room, "--out", out)
    status, _, errors = cli(*command)
    assert (status, out.exists(), "[mount]" in errors) == (
        2 * (not accepted),
        accepted,
        not accepted,
    )
    assert cli(*command, "--force", "--same-mount")[0] == 0


def test_a_mount_alone_is_said_to_move_nobody(report):
    assert "A new mount does not move them" in report(seconds(2), "--set", "mount.yaw_rad=1").text


def test_someone_who_was_lost_at_once_is_not_said_to_have_kept_still(report):
    stream = Stream()
    results = [stream.result(0, someone()), stream.result(0.5)]
    results[1]["events"] = [{"type": "left", "time_s": 0.5, "person": 1, "cause": "timeout"}]
    assert "Not seen to leave" in report(results).text


def report_in_a_process(folder, results, **options):
    path = write_lines(folder / "a.jsonl", results)
    command = [sys.executable, "-m", "milliflow", "report", path, "--out", folder / "out"]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def test_an_ascii_locale_gets_the_summary_and_the_files_keep_their_accents(tmp_path):
    stream = Stream()
    results = [stream.result(n, someone(zones=["Küche"])) for n in range(2)]
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = report_in_a_process(tmp_path, results, env=os.environ | locale)
    assert done.returncode == 0 and r"K\xfcche" in done.stdout
    assert "Küche" in (tmp_path / "out/visits.csv").read_text(encoding="utf-8")


def test_a_disk_with_no_room_gives_a_message_and_leaves_nothing(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    no_cache = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}  # The limit would cut those files too.
    done = report_in_a_process(tmp_path, seconds(2), preexec_fn=limit, env=no_cache)
    assert done.returncode == 1 and done.stderr.startswith("milliflow: cannot write the report")
    assert [entry.name for entry in tmp_path.iterdir()] == ["a.jsonl"]


def test_rotated_files_make_one_visit(report, tmp_path):
    older = write_lines(tmp_path / "results.1.jsonl", seconds(6)[:3])
    newer = write_lines(tmp_path / "results.jsonl", seconds(6)[3:])
    assert report(older, newer).rows("visits") == ["1,,0.0,5.0,end"]


def test_damaged_lines_are_skipped_and_counted(report, tmp_path):
    lines = [json.dumps(result).encode() for result in seconds(4)]
    lines[2:2] = [b"", b'{"schema": 1, "time_s": NaN, "state": "empty", "people": []}', b"\xff"]
    path = tmp_path / "cut.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join([*lines, lines[0][:40]]))
    written = report(path)
    assert written.rows("visits") == ["1,,0.0,3.0,end"]
    assert "Skipped 3 unreadable results" in written.text
    assert "line 4 is not a whole result" in written.log


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({"schema": 2}, (), "Upgrade milliflow"),
        ({"people": None}, (), "gives no results"),
        ({}, ("--model", "ti"), "cannot change"),
        ({}, ("absent.jsonl",), "absent.jsonl does not exist"),
        ({}, (RECORDING,), "holds no results"),
    ],
)
def test_a_refusal_leaves_nothing(cli, tmp_path, change, flags, message):
    path = write_lines(tmp_path / "a.jsonl", [result | change for result in seconds(2)])
    status, _, errors = cli("report", path, *flags, "--out", tmp_path / "out")
    assert (status, list(tmp_path.iterdir())) == (2, [path])
    assert message in errors


def test_only_a_report_is_replaced_and_only_with_force(cli, tmp_path):
    path, out = write_lines(tmp_path / "a.jsonl", seconds(2)), tmp_path / "out"
    assert cli("report", path, "--out", tmp_path, "--force")[0] == 2
    assert cli("report", path, "--out", out)[0] == 0
    (out / "notes.txt").write_text("mine")
    assert "--force" in cli("report", path, "--out", out)[2]
    assert cli("report", path, "--out", out, "--force")[0] == 0
    kept = {"index.html", "notes.txt", *(f"{name}.csv" for name in TABLES)}
    assert {entry.name for entry in out.iterdir()} == kept


def test_a_live_sensor_is_reported_at_ctrl_c(tmp_path):
    with (
        streaming(tmp_path / "port") as source,
        running("report", source, "--out", tmp_path / "out") as child,
    ):
        logged(child, r"Result [\d,]+, at")
        assert interrupt(child)[0] == 0
    assert "Sensor up" in (tmp_path / "out/index.html").read_text(encoding="utf-8")


def test_it_imports_no_torch(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", seconds(2))
    code = "import sys; from milliflow.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    command = [sys.executable, "-c", code, "report", path, "--out", tmp_path / "out"]
    subprocess.run(command, check=True, capture_output=True)


def test_memory_and_the_page_do_not_grow_with_the_results(tmp_path):
    def measure(count):
        stream, folder = Stream(), tmp_path / str(count)
        people = (someone(n // 2, activity="ab"[n % 2]) for n in range(count))
        results = (stream.result(n / 10, person) for n, person in enumerate(people))
        tracemalloc.start()
        write_report(map(Snapshot.model_validate, results), folder, "busy")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak, (folder / "index.html").stat().st_size

    (peak, size), (later_peak, later_size) = measure(2400), measure(7200)
    assert later_peak < 1.5 * peak
    assert later_size < 1.5 * size
