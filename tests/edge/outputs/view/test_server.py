import json
from dataclasses import replace

import numpy as np
import pytest

from milliflow.config import Config, load_config
from milliflow.frames import Frame
from milliflow.outputs.view.editor import Editor, edit_target
from milliflow.outputs.view.layout import Layout
from milliflow.outputs.view.messages import PipelineInput, Setup, SnapshotBuilder
from milliflow.outputs.view.page import _service_site
from milliflow.outputs.view.server import MAX_BODY_BYTES
from milliflow.results import Event, Result
from milliflow.sensors.ti.placement import with_placement
from tests.edge.outputs.rooms import BOX, person, result
from tests.edge.outputs.view.runs import ask, fetch, file_run, live_run

SOFA = {"id": "a", "kind": "zones", "name": "Sofa", "shape": BOX}


@pytest.fixture
def editable(serve, tmp_path):
    """The address of a run whose tilt is set by a flag, and whose yaw came with its recording."""
    (path := tmp_path / "room.toml").write_text("region.x_m = [-3, 3]\n")
    given = load_config(path, {"mount.tilt_rad": 0.1})
    config = load_config(path, {"mount.tilt_rad": 0.1, "mount.yaw_rad": 0.2})
    run = file_run(tmp_path, [result()], config)
    return serve(run, Editor(run, edit_target(path, given), Layout.of(config))).url


def test_only_its_own_page_is_served(editable, tmp_path):
    layout = fetch(editable, "/status")["layout"] | {"places": [SOFA]}
    assert "default-src 'self'" in ask(editable, "/").headers["Content-Security-Policy"]
    tunnel = {"Host": "localhost:9999", "Origin": "http://localhost:9999"}
    assert ask(editable, "/status", **tunnel).status == 200
    link = {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "document"}
    assert ask(editable, "/", **link).status == 200
    for headers in (
        {"Host": "elsewhere.invalid"},
        {"Host": "localhost.elsewhere.invalid"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "same-site"},
        link,
    ):
        assert ask(editable, "/moment", **headers).status == 403
        assert ask(editable, "/save", layout, **headers).status == 403
    assert ask(editable, "/save", layout, Content_Type="text/plain").status == 403
    assert ask(editable, "/../server.py").status == 404
    assert (tmp_path / "room.toml").read_text() == "region.x_m = [-3, 3]\n"


def test_without_an_editor_nothing_can_be_changed(serve):
    url = serve(live_run([result()])).url
    before = fetch(url, "/status")
    for path in ("/draft", "/save"):
        refused = ask(url, path, before["layout"] | {"places": [SOFA]})
        assert refused.status == 403 and b"--edit" in refused.body
    assert fetch(url, "/status") == before and "edit" not in before


def test_malformed_requests_are_refused(editable):
    assert ask(editable, "/moment?time_s=nan").status == 400
    assert ask(editable, "/draft", b"{").status == 400
    assert ask(editable, "/draft", b"[" * 100_000).status == 400
    assert ask(editable, "/draft", b"", Content_Length=str(MAX_BODY_BYTES + 1)).status == 400
    assert "refusal" in fetch(editable, "/draft", [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"places": [SOFA, SOFA]}, "Two zones have this name"),
        ({"places": [SOFA | {"name": " "}]}, "not blank"),
        ({"places": [SOFA | {"shape": {"x_m": [5, 6], "y_m": [1, 2]}}]}, "outside the region"),
        ({"places": [SOFA | {"shape": {"corners_m": [[0, 1], [1, 2], [1, 1], [0, 2]]}}]}, "cross"),
        ({"mount": {"tilt_rad": 0.5}}, "A flag or the environment sets this"),
    ],
)
def test_a_room_that_a_restart_would_not_show_is_not_saved(editable, tmp_path, change, cause):
    before = fetch(editable, "/status")
    assert cause in fetch(editable, "/save", before["layout"] | change)["refusal"]
    assert fetch(editable, "/status") == before
    assert (tmp_path / "room.toml").read_text() == "region.x_m = [-3, 3]\n"


def test_saving_keeps_what_was_typed_meanwhile_and_writes_no_flag(editable, tmp_path):
    (path := tmp_path / "room.toml").write_text("region.x_m = [-2, 2]\nroom.hold_s = 99\n")
    reply = fetch(editable, "/save", fetch(editable, "/status")["layout"] | {"places": [SOFA]})
    assert not reply["edit"]["unsaved"] and reply["edit"]["needs_restart"]
    saved = load_config(path)
    assert (saved.region.x_m, saved.room.hold_s, list(saved.room.zones)) == ((-2, 2), 99, ["Sofa"])
    assert (saved.mount.tilt_rad, saved.mount.yaw_rad) == (0, 0.2)


def test_a_page_that_is_behind_cannot_take_back_anothers_change(editable):
    layout = fetch(editable, "/status")["layout"]
    changed = fetch(editable, "/draft?revision=0", layout | {"places": [SOFA]})["layout"]
    assert "Another page" in fetch(editable, "/save?revision=0", layout)["refusal"]
    assert fetch(editable, "/status")["layout"] == changed


def test_a_zone_of_one_name_added_here_and_in_the_file_is_refused(editable, tmp_path):
    text = "[room.zones.Sofa]\nx_m = [0, 2]\ny_m = [1, 2]\n"
    (path := tmp_path / "room.toml").write_text(text)
    reply = fetch(editable, "/save", fetch(editable, "/status")["layout"] | {"places": [SOFA]})
    assert "“Sofa” conflicts with changes made in room.toml" in reply["refusal"]
    assert path.read_text() == text


def test_a_file_that_changes_while_the_run_is_starting_keeps_that_change(serve, tmp_path):
    (path := tmp_path / "room.toml").write_text("mount.yaw_rad = 1\n")
    target = edit_target(path, config := load_config(path))
    path.write_text("mount.yaw_rad = 2\n")
    run = live_run([], config)
    url = serve(run, Editor(run, target, Layout.of(config))).url
    assert fetch(url, "/save", fetch(url, "/status")["layout"])["layout"]["mount"]["yaw_rad"] == 2
    assert path.read_text() == "mount.yaw_rad = 2\n"


def test_the_list_of_events_is_bounded_and_never_loses_an_open_fall():
    builder = SnapshotBuilder()
    builder.build(replace(result(events=(Event(0, "fall", 0, 1),)), fallen=(1,)), None, None)
    for n in range(1, 100):
        event = Event(n, ("fall", "got_up", "entered")[n % 3], n, 2)
        snapshot = builder.build(replace(result(events=(event,)), fallen=(1,)), None, None)
    assert [index for index, _ in snapshot.recent_events] == [0, 88, *range(90, 100)]


def down(frame, *events, **keys):
    return replace(result(person(), frame=frame, events=events, points=1), fallen=(1,), **keys)


def test_a_fall_is_shown_from_its_own_time_and_a_long_lie_ends_with_it(tmp_path):
    results = [result(person(), frame=n, points=1) for n in range(70)]
    results += [down(70, Event(1, "fall", 1.0, 1)), down(71)]
    results += [down(72, Event(2, "long_lie", 7.2, 1), long_lie=(1,))]
    ends = tuple(Event(3 + n, "got_up", 7.3, 1, ends=1 + n) for n in range(2))
    history = file_run(tmp_path, [*results, result(person(), frame=73, events=ends)]).shown
    fall = {"type": "fall", "person": 1, "time_s": 1.0, "index": 10, "long_lie": True}
    assert history.moment({"index": 72})["falls"] == {"1": fall}
    listed = [(one["type"], one["index"]) for one in history.moment({"index": 73})["recent_events"]]
    assert listed == [("fall", 10), ("long_lie", 72), ("got_up", 73)]
    timeline = history.overview()["timeline"]
    assert [round(one["position_s"], 3) for one in timeline["events"]] == [1.0, 7.2, 7.3]
    spans = [(s["label"], round(s["start_s"], 3), round(s["end_s"], 3)) for s in timeline["spans"]]
    assert spans == [
        ("squat", 0, 1),
        ("fallen", 1, 7.2),
        ("long lie", 7.2, 7.3),
        ("squat", 7.3, 7.4),
    ]


@pytest.mark.parametrize("kind", [None, "long_lie"])
def test_an_incident_with_no_fall_in_the_results_is_not_called_one(kind):
    events = [Event(9, kind, 0.5, 1)] if kind else []
    snapshot = SnapshotBuilder().build(down(5, *events), None, None).as_json()
    assert snapshot["falls"]["1"]["type"] == kind


def test_banners_of_events_with_no_ending_last_while_they_are_news():
    builder = SnapshotBuilder()

    def banners(made):
        return [one["type"] for one in builder.build(made, None, None).as_json()["notices"]]

    events = Event(1, "bed_exit", 0.0, 1), Event(2, "inactive", 0.0, 2)
    people = person(1), person(2, state="still")
    assert banners(result(*people, events=events)) == ["bed_exit", "inactive"]
    assert banners(result(*people, frame=601)) == ["inactive"]
    assert banners(Result.fault(61, "off")) == ["inactive"]
    assert banners(result(person(3, state="still"), frame=620)) == ["inactive"]
    assert banners(result(person(3), frame=621)) == []
    for n in range(20):
        last = builder.build(result(events=(Event(n, "entered", 0, n),)), None, None)
    assert [event for _, event in last.recent_events[:2]] == list(events)


def test_a_preview_hides_a_wrong_mount_only_if_it_has_another():
    run = live_run([])
    run.receive({"snapshot": SnapshotBuilder().build(result(), None, None, "wrong").as_json()})
    for config, mismatch in (
        (Config(room={"hold_s": 9}), "wrong"),
        (Config(mount={"tilt_rad": 1}), None),
    ):
        run.show(run.new_history(config))
        assert run.status()["mismatch"] == mismatch


@pytest.mark.parametrize(("by_hand", "height_m"), [("", 2), ("mount.position_m = [0, 0, 1]", 1)])
def test_a_cfgs_height_is_saved_as_provisional_and_one_from_the_file_is_not(
    tmp_path, by_hand, height_m
):
    (path := tmp_path / "room.toml").write_text("")
    commands = ("sensorPosition 2 0 15",)
    config = with_placement(Config(), commands)
    setup = Setup(source="radar", config=config, silence_s=1, ti_commands=commands)
    editor = _service_site(setup, path).editor
    status = editor.status()
    assert status["layout"]["mount"]["provisional"] and not status["edit"]["needs_restart"]
    path.write_text(by_hand)
    status["layout"]["mount"]["position_m"][0] = 0.5
    editor.save(status["layout"], {})
    mount = with_placement(load_config(path), commands).mount
    assert (mount.position_m, mount.provisional) == ((0.5, 0, height_m), not by_hand)


def test_a_taken_port_gives_way_to_a_later_one_on_loopback(serve):
    first = serve(live_run([]))
    second = serve(live_run([]), port=first.port)
    assert second.port > first.port and second.server_address[0] == "127.0.0.1"


def test_gaps_faults_and_restarts_are_shortened_but_keep_their_own_time(tmp_path):
    results = [result(person(), frame=frame) for frame in (50, 51, 9000, 9001)]
    results += [Result.fault(900.2, "unplugged"), result(person(), frame=3)]
    history = file_run(tmp_path, results).shown

    def frame(**query):
        return history.moment(query)["result"]["frame"]

    assert [frame(position_s=s) for s in (-1, 0.1, 2.0, 2.1, 99)] == [50, 51, 51, 9000, 3]
    assert [frame(time_s=s) for s in (5.07, 6, 800, 0.3, -1e99)] == [50, 51, 9000, 3, 3]
    timeline = history.overview()["timeline"]
    assert [gap["cause"] for gap in timeline["breaks"]] == [None, "unplugged"]
    spans = [(span["start_s"], span["end_s"]) for span in timeline["spans"]]
    np.testing.assert_allclose(spans, [(0, 0.2), (2.1, 2.3), (2.4, 2.5)])


def test_where_people_have_been_is_kept_in_the_sensors_axes():
    config = Config(mount={"position_m": (1, 0, 1.5), "yaw_rad": np.pi / 2})
    run = live_run([result(person(x=-1), frame=frame) for frame in range(30)], config)
    assert run.shown.overview()["occupancy"] == [[2, 2, -1.5, 3]]


def test_people_who_are_present_together_never_share_a_slot():
    builder, rng, before = SnapshotBuilder(), np.random.default_rng(0), {}
    for _ in range(100):
        people = [person(int(n)) for n in rng.choice(12, rng.integers(9), replace=False)]
        slots = builder.build(replace(result(), people=people), None, None).slot_from_person
        assert len(set(slots.values())) == len(people) and all(n < 8 for n in slots.values())
        assert all(before.get(who, slot) == slot for who, slot in slots.items())
        before = slots


def test_a_frame_reaches_the_preview_bit_for_bit():
    frame = Frame(np.nan, np.array([(0.1, np.nan, 1 / 3)]), None, np.array([-0.7]), 9, 2.5)
    copy = PipelineInput.decode(json.loads(PipelineInput(frame, "ti").encode())).item
    assert (copy.xyz.tobytes(), copy.doppler) == (frame.xyz.tobytes(), frame.doppler)
    assert (copy.time_s, copy.intensity, copy.number, copy.clock_offset_s) == (None, None, 9, 2.5)


def test_the_page_process_is_given_no_login():
    config = Config(mqtt={"broker": "mqtt://broker.invalid", "username": "someone"})
    assert b"someone" not in Setup(source="radar", config=config, silence_s=1).encode()
