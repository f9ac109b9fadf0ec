"""Flags of the commands that concern the service."""

import json
from dataclasses import replace
from typing import Annotated, TypeVar

import tyro

from milliflow.commands.options import ConfigOptions
from milliflow_deploy.places import places

_Options = TypeVar("_Options", bound=ConfigOptions)

InstanceName = Annotated[str | None, tyro.conf.arg(metavar="NAME")]


def with_service_config(
    options: _Options, name: str | None = None, source: str | None = None
) -> _Options:
    """The same flags, over the service's settings file unless they name another."""
    default = places(name).config if places(name).config.exists() else None
    chosen = [] if source is None else [f"service.source={json.dumps(source, ensure_ascii=False)}"]
    return replace(options, config=options.config or default, set=[*options.set, *chosen])
