"""The room on MQTT, with Home Assistant's discovery."""
