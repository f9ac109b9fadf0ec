"""Whether a session reports to MQTT and Prometheus. Neither library is imported until then."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_state_path

from milliflow.outputs.mqtt.names import Topics
from milliflow.outputs.mqtt.saved import MqttState
from milliflow.outputs.status import SessionStatus
from milliflow.results import Event
from milliflow.streams import Feed

if TYPE_CHECKING:
    from milliflow.outputs.metrics import Metrics
    from milliflow.outputs.mqtt.publisher import Publisher

logger = logging.getLogger(__name__)


def default_state_file(feed: Feed) -> Path | None:
    """A live run that publishes must keep its room, or a restart would take back an open fall."""
    if not (feed.live and feed.config.mqtt.broker):
        return None
    return user_state_path("milliflow") / f"room-{Topics.of(feed.config.mqtt).id}.json"


def start_publisher(
    session: SessionStatus,
    classes: Callable[[], Sequence[str]],
    clear_falls: Callable[[], None],
    saved: MqttState | None,
    *,
    paced: bool,
) -> "Publisher | None":
    config = session.feed.config
    if not config.mqtt.broker:
        return None
    if not (session.feed.live or paced):  # A replay must not switch the room's lights.
        logger.warning("A file is not published to MQTT, unless you pass --paced or --mqtt")
        return None
    from milliflow.outputs.mqtt.publisher import Publisher

    def endings() -> Sequence[Event]:
        """Before the first result, only an earlier run's events are open, and those go on."""
        return session.room.events.stop() if session.latest else ()

    return Publisher(config, classes, endings, clear_falls, session.room.state, saved)


def start_metrics(session: SessionStatus, *, unattended: bool) -> "Metrics | None":
    if session.feed.config.metrics.port is None:
        return None
    from milliflow.outputs.metrics import Metrics

    return Metrics(session, unattended=unattended)
