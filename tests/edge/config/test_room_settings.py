import re

import pytest

from milliflow.config import load_config
from milliflow.errors import InputError

BOX = "x_m = [0, 1]\ny_m = [1, 2]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'[[room.zones]]\nname = "Sofa"\n{BOX}', 'such as [room.zones."'),
        (f"[room.exclusions]\n{BOX}", 'such as [room.exclusions."'),
        ("[room]\nhold_s = true", "give a number"),
        ("[room]\nmax_people = true", "give a number"),
    ],
)
def test_a_slip_in_the_room_is_refused_with_the_remedy(tmp_path, text, message):
    (tmp_path / "room.toml").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        load_config(tmp_path / "room.toml")
