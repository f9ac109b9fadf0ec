import json
import math
from dataclasses import replace

import numpy as np
import pytest

from milliflow.outputs.jsonl import encode_result
from milliflow.results import Event, Person, Result

PERSON = Person(1, (0.0, 2.0, -0.00001), "walk", 0.5, {"head": (0.12346, 2.0, 0.7)})
POINTS = np.float32([[0.1, 2, 0.3], [1, 3, 0]])
FLOW = np.float32([[np.nan] * 3, [0.0001, -0.00001, 0.02]])
LABELS = np.array([None, "torso"]), np.array([None, 1])
RESULT = Result(4, 0.4, 0.1, "active", POINTS, FLOW, *LABELS, (PERSON,))


def test_lengths_are_rounded_and_absent_flow_is_null():
    line = encode_result(RESULT)
    assert b'"points":[[0.1,2.0,0.3],[1.0,3.0,0.0]],"flow":[null,[0.0001,0.0,0.02]]' in line
    assert b'"position":[0.0,2.0,0.0]' in line
    assert b'"head":[0.1235,2.0,0.7]' in line


@pytest.mark.parametrize(
    "change", [{"cause": "Küche \u2028"}, {"cause": "\udcff"}, {"frame": 2**70}]
)
def test_any_text_or_frame_number_makes_one_ascii_line(change):
    result = replace(RESULT, **change)
    assert json.loads(encode_result(result).decode("ascii")) == result.as_json()


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_number_that_json_lacks_is_refused(bad):
    people = [
        {"position": (0.0, bad, 0.0)},
        {"joints": {"head": (bad, 0.0, 0.0)}},
        {"part_speed_mps": {"head": bad}},
        *({key: bad} for key in ("confidence", "speed_mps", "heading_rad")),
    ]
    for change in [
        {"time_s": bad},
        {"dt_s": bad},
        {"points": POINTS + np.float32([0, 0, bad])},
        {"flow": FLOW + np.float32([0, bad, 0])},
        {"events": (Event(1, "fall", 0.4, 1, confidence=bad),)},
        *({"people": (replace(PERSON, **one),)} for one in people),
    ]:
        with pytest.raises(ValueError, match="NaN or infinity"):
            encode_result(replace(RESULT, **change))
