"""The colours that the scene and the panel share."""

from milliflow.body.skeleton import PARTS

Colour = tuple[int, int, int]

NOBODY: Colour = (120, 126, 138)
ZONE: Colour = (96, 125, 170)
OCCUPIED: Colour = (56, 217, 169)
EXCLUDED: Colour = (224, 96, 96)
STATES: dict[str, Colour] = {
    "empty": (173, 181, 189),
    "still": (116, 192, 252),
    "active": OCCUPIED,
    "fault": (255, 107, 107),
}

# Okabe and Ito's, which colour-blind eyes can tell apart.
_DISTINCT = (
    (240, 228, 66),
    (204, 121, 167),
    (86, 180, 233),
    (230, 159, 0),
    (0, 158, 115),
    (213, 94, 0),
)
OF_PART: dict[str | None, Colour] = dict(zip(PARTS, _DISTINCT, strict=True))
_OF_PERSON = (*_DISTINCT[2:], *_DISTINCT[:2])


def of_person(person: int | None) -> Colour:
    return NOBODY if person is None else _OF_PERSON[(person - 1) % len(_OF_PERSON)]
