"""Home Assistant's real core with only MQTT and automations, run by Home Assistant's Python.

It prints a JSON line for each state, action and warning. Each line of input is a button to
press, and the end of input stops it. It listens on no port, and connects only to loopback.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path

from homeassistant import bootstrap, config_entries, core, loader
from homeassistant.helpers import entity_registry
from homeassistant.setup import async_setup_component
from homeassistant.util.yaml import parse_yaml


def report(**fields):
    print(json.dumps(fields, default=str), flush=True)


def keep_to_loopback(event, args):
    if event == "socket.connect" and isinstance(args[1], tuple) and args[1][0] != "127.0.0.1":
        raise PermissionError(f"{args[1]} is not on loopback")


class Warnings(logging.Handler):
    def emit(self, record):
        report(warning=record.getMessage())


async def add_broker(hass, port):
    flow = await hass.config_entries.flow.async_init("mqtt", context={"source": "user"})
    answers = {"broker": "127.0.0.1", "port": port}
    if "other_settings" in flow["data_schema"].schema:
        other = {"set_client_cert": False, "set_ca_cert": "off", "transport": "tcp"}
        answers["other_settings"] = other
    done = await hass.config_entries.flow.async_configure(flow["flow_id"], answers)
    assert done["type"] == "create_entry", done


async def main(folder, port, automations):
    Path(folder, "configuration.yaml").touch()
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await loader.async_get_custom_components(hass)
    await bootstrap.async_load_base_functionality(hass)
    # Marked as loaded, because `http` would listen on every address.
    hass.config.components.update({"http", "file_upload"})

    @core.callback
    def on_state(event):
        state = event.data["new_state"]
        attributes = state and dict(state.attributes)
        report(entity=event.data["entity_id"], state=state and state.state, attributes=attributes)

    @core.callback
    def on_action(call):
        report(action=f"{call.domain}.{call.service}", message=call.data.get("message"))

    hass.bus.async_listen("state_changed", on_state)
    for name in ("light.turn_on", "light.turn_off", "notify.notify"):
        hass.services.async_register(*name.split("."), on_action)
    config = {"automation": [parse_yaml(text) for text in automations]}
    for name in ("homeassistant", "mqtt", "automation"):
        assert await async_setup_component(hass, name, config)
    if not hass.config_entries.async_entries("mqtt"):
        await add_broker(hass, port)
    await hass.async_start()
    report(started=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        await hass.services.async_call("button", "press", {"entity_id": line.strip()})
    report(registered=list(entity_registry.async_get(hass).entities))
    await hass.async_stop()


if __name__ == "__main__":
    sys.addaudithook(keep_to_loopback)
    logging.getLogger().addHandler(Warnings(logging.WARNING))
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), sys.argv[3:]))
