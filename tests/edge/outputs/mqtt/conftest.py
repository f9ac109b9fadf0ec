import pytest

from milliflow.config import Config
from milliflow.outputs import latest
from milliflow.outputs.mqtt import outbox, publisher, session
from milliflow.outputs.mqtt.publisher import Publisher
from tests.edge.outputs.rooms import BOX


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(publisher, "RETRY_S", 0.05)
    monkeypatch.setattr(session, "_RETAINED_S", 0.1)


@pytest.fixture
def publish(broker, keep, monkeypatch):
    monkeypatch.setattr(latest, "GRACE_S", 300)
    monkeypatch.setattr(outbox, "SETTLING_S", 0)

    def start(
        zones=("Sofa",),
        classes=lambda: ("squat", "walk"),
        endings=tuple,
        clear=tuple,
        beds=(),
        inactive_s=None,
        **settings,
    ):
        mqtt = {"broker": broker.url, "id": "den"} | settings
        zones = dict.fromkeys(zones, BOX) | dict.fromkeys(beds, BOX | {"kind": "bed"})
        config = Config(mqtt=mqtt, room={"zones": zones}, alerts={"inactive_s": inactive_s})
        return keep(Publisher(config, classes, endings, clear))

    return start
