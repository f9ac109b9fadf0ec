from typing import get_args

import pytest

from milliflow.outputs.sentences import describe_event
from milliflow.results import EventType


@pytest.mark.parametrize("kind", get_args(EventType))
@pytest.mark.parametrize("cause", [None, "gap"])
def test_every_event_has_a_sentence_that_names_the_person(kind, cause):
    event = {"type": kind, "person": 7, "zone": "Sofa", "activity": "squat", "cause": cause}
    assert describe_event(event).startswith("Person 7")


@pytest.mark.parametrize(
    ("event", "sentence"),
    [
        ({"type": "zone_entered", "zone": "{who} 2"}, "Person 4 entered “{who} 2”"),
        ({"type": "left", "cause": "fault"}, "Person 4 was lost from view when the sensor failed"),
        (
            {"type": "left", "cause": "timeout"},
            "Person 4 was lost from view without being seen to leave",
        ),
        (
            {"type": "activity_ended", "activity": "squat", "cause": "timeout"},
            "Person 4's “squat” was cut off when they were lost from view",
        ),
        ({"type": "got_up", "cause": "cleared"}, "Person 4's incident was closed by a user"),
        (
            {"type": "activity_ended", "activity": "arm_swing", "repetitions": 1},
            "Person 4 finished “arm swing” after 1 repetition",
        ),
    ],
)
def test_a_sentence_says_what_happened_and_whether_it_was_seen(event, sentence):
    assert describe_event(event | {"person": 4}) == sentence
