"""`milliflow bridge`."""

import logging
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated

import tyro
from tyro.conf import Positional

from milliflow.commands.options import ConfigOptions
from milliflow.commands.running import conclude, stop_on_signals

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Bridge(ConfigOptions):
    """Serve a sensor's sweeps or points to another machine, which reads tcp://HOST:PORT."""

    source: Annotated[Positional[str], tyro.conf.arg(metavar="SOURCE")]
    """A live sensor, or a file, which is played at its own pace once a reader has connected."""
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs --secret-file."""
    port: Annotated[int, tyro.conf.arg(metavar="PORT")] = 7474
    """0 picks a free one."""
    wait: bool = False
    """Keep trying if the sensor is missing at the start."""

    def run(self) -> int:
        from milliflow.sensors.bridge.server import Server
        from milliflow.sensors.source import timed
        from milliflow.streams import Feed

        with (
            closing(Feed(self.source, self.settings(), wait=self.wait, paced=True)) as feed,
            stop_on_signals(feed.stop),
            closing(Server(self.host, self.port, feed.source, feed.config.sensor)) as server,
        ):
            logger.info("Serving %s at %s", self.source, server.url)
            rate_hz = feed.config.rate_hz
            for reading in timed(feed, 1 / rate_hz, always=True) if rate_hz else feed:
                while not (feed.live or feed.stopped or server.wait_for_reader(0.2)):
                    pass
                if reading is not None:
                    server.publish(reading)
            # Readers exit when a file ends. If the bridge is stopped, they try to reconnect.
            server.finished = not feed.stopped
        logger.info("%d frames served", feed.frames)
        return conclude(feed)
