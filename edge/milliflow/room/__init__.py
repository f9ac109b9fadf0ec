"""Zones and events."""
