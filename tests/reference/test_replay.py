import copy

import pytest

from tests.reference.replay import CASES, differences, replay, stored, summary


@pytest.mark.parametrize("case", CASES)
def test_results_match_the_reference(case, tmp_path):
    changes = summary(differences(stored(case), replay(case, tmp_path)))
    assert not changes, "If this is meant, run `make reference`:\n" + "\n".join(changes)


def test_the_reference_covers_two_people_a_gap_and_a_fault():
    results = stored("two-people")
    assert max(len(result["people"]) for result in results) == 2
    assert [result["state"] for result in results].count("fault") == 1
    numbers = [result["frame"] for result in results if result["frame"] is not None]
    assert 39 in numbers
    assert 41 not in numbers
    assert any(result["people"] for result in stored("sweeps"))


def test_a_millimetre_a_new_key_and_a_lost_result_are_all_noticed():
    old = stored("two-people")
    new = copy.deepcopy(old)[:-1]
    new[20]["points"][0][1] += 0.001
    new[21]["extra"] = None
    paths = [path for path, *_ in differences(old, new)]
    assert paths == ["[20].points[0][1]", "[21].extra", f"[{len(new)}]"]
