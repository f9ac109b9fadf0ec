import pytest

from milliflow.config import Config
from milliflow.outputs.mqtt import outbox, publisher
from milliflow.outputs.mqtt.publisher import Publisher
from tests.edge.outputs.rooms import BOX


@pytest.fixture
def publish(broker, keep, monkeypatch):
    monkeypatch.setattr(publisher, "RETRY_S", 0.05)
    monkeypatch.setattr(publisher, "GRACE_S", 300)
    monkeypatch.setattr(outbox, "SETTLING_S", 0)

    def start(zones=("Sofa",), classes=lambda: ("squat", "walk"), endings=tuple, **settings):
        mqtt = {"broker": broker.url, "id": "den"} | settings
        config = Config(mqtt=mqtt, room={"zones": dict.fromkeys(zones, BOX)})
        return keep(Publisher(config, classes, endings))

    return start
