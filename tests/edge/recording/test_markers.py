import json

import numpy as np
import pytest
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from milliflow.recording import markers, topics
from tests.scenes import stream, write_csv


@pytest.mark.parametrize("ros", [Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY, Stores.EMPTY])
def test_ros_reads_arrows_and_skeletons_that_match_the_results(cli, tmp_path, ros):
    path = write_csv(tmp_path / "in.csv", stream(range(30), velocity=(0.8, 0, 0)))
    lines = cli("run", path, "--out", tmp_path / "a.mcap", "--out", "-")[1].splitlines()
    with (tmp_path / "a.mcap").open("rb") as file:
        schema, _, message = list(make_reader(file).iter_messages([topics.RESULT_MARKERS]))[-2]
    store = get_typestore(ros)
    if ros == Stores.EMPTY:  # Foxglove goes by the file's own definition.
        store.register(get_types_from_msg(schema.data.decode(), schema.name))
    clear, skeleton, flow = store.deserialize_cdr(message.data, schema.name).markers
    assert schema.name == "visualization_msgs/msg/MarkerArray"
    assert (clear.action, skeleton.action, flow.type, flow.header.frame_id) == (
        *(3, 0, 5),
        topics.ROOM_FRAME,
    )
    line = json.loads(lines[-2])
    bones, arrows = (np.array([(p.x, p.y, p.z) for p in one.points]) for one in (skeleton, flow))
    joints = line["people"][0]["joints"]
    assert len(bones) == 26
    np.testing.assert_allclose(bones[:2], [joints["neck"], joints["head"]], atol=0.003)
    tip = np.add(line["points"][0], np.multiply(line["flow"][0], markers.ARROW_S / 0.1))
    np.testing.assert_allclose(arrows[:2], [line["points"][0], tip], atol=0.003)
