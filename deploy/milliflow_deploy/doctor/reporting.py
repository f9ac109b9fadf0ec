"""Checks of MQTT and the metrics."""

import errno
import socket
import stat

from milliflow.config import Config
from milliflow.errors import MilliflowError
from milliflow.setup.finding import Finding
from milliflow_deploy import isolation, probes
from milliflow_deploy.places import Places
from milliflow_deploy.service.instances import is_running


def check_broker(config: Config) -> Finding:
    """As the service's user, who must be able to read the password. Nothing is published."""
    mqtt = config.mqtt
    try:
        root = isolation.call(
            probes.log_in_to_broker, config.model_dump(mode="json"), as_service=True
        )
    except MilliflowError as error:
        return Finding.failure(error, "Check the broker, and the [mqtt] settings")
    for secret in filter(None, (mqtt.password_file, mqtt.key_file)):
        if secret.stat().st_mode & stat.S_IROTH:
            return Finding("warn", f"every user can read {secret}", "Give it the mode 0640")
    return Finding("ok", f"{mqtt.broker} lets us in. Topics are under {root}")


def check_metrics(config: Config, where: Places) -> Finding:
    host, port = config.metrics.host, config.metrics.port
    serving = is_running(where)
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
    except (OSError, UnicodeError) as error:
        if serving and isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            return Finding("ok", f"the service runs, and {host}, port {port} is in use")
        detail = f"cannot listen at {host}, port {port}: {error}"
        return Finding("fail", detail, "Choose another metrics.host or metrics.port")
    if serving and port:
        detail = f"the service runs, but nothing listens at {host}, port {port}"
        return Finding("warn", detail, "Restart it, so that it reads these settings")
    return Finding("ok", f"{host}, port {port} is free")
