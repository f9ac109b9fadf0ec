"""What Home Assistant shows."""

from tests.edge.outputs.rooms import until

SENSED = ("Presence", "Motion", "People", "Activity", "Sofa")


def shows(home, *states, entities=SENSED):
    until(lambda: tuple(map(home.state, entities)) == states)
