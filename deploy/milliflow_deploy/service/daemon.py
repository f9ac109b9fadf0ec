"""The service: a session that keeps retrying its sensor, with a watchdog and a status file."""

import logging
import os
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from milliflow.commands.running import clear_falls_on_signal, stop_on_signals
from milliflow.config.service import ServiceSettings
from milliflow.errors import InputError, MilliflowError
from milliflow.outputs.view.watch_socket import WatchSocket
from milliflow.session import Session
from milliflow_deploy.places import places
from milliflow_deploy.service.monitor import Monitor
from milliflow_deploy.service.plan import Plan
from milliflow_deploy.service.results import ResultLog
from milliflow_deploy.service.systemd import notify
from milliflow_deploy.warmup import try_model, warm_up

log = logging.getLogger(__name__)


def prepare(plan: Plan) -> None:
    """Build or validate the engine of each model that may be served, and fill the caches."""
    for model in plan.models:
        found = try_model(model, plan.config.model_dump(), plan.sweeps)
        _log_golden_error(model, found["engine"], found["golden_error"])


def serve(plan: Plan) -> None:
    """Sense until SIGTERM or Ctrl-C. An `InputError` means that a restart would not help."""
    with ExitStack() as stack:
        session = _open_session(plan, stack)
        if session.pipeline is None:
            prepare(plan)
        else:
            error = warm_up(session.pipeline, plan.config, sweeps=plan.sweeps)
            _log_golden_error(plan.models[0], session.pipeline.engine.name, error)
        _allow_watching(session, stack)
        monitor = Monitor(session, places().status)
        stack.callback(_remove_status)
        stack.enter_context(stop_on_signals(session.stop))
        stack.enter_context(clear_falls_on_signal(session.clear_falls))
        log.info("Sensing from %s", plan.config.service.source)
        notify(READY=1)
        try:
            for result in session:
                monitor.see(result)
        except InputError as refusal:
            if not session.counts.results:
                raise
            raise MilliflowError(str(refusal)) from refusal  # These settings have worked.
        notify(STOPPING=1)
    log.info("Stopped: %s", monitor.summary())


def _open_session(plan: Plan, stack: ExitStack) -> Session:
    settings = plan.config.service
    if settings.source is None:
        raise InputError(
            f"no sensor is set. Give one, or set source under [service] in {places().config}"
        )
    recording = [_data_folder(settings) / "recording.mcap"] if settings.record else []
    state = places().data / "room.json"
    session = Session(settings.source, plan.config, recording, wait=True, append=True, state=state)
    stack.enter_context(session)
    if settings.results:
        path = _data_folder(settings) / "results.jsonl"
        results = ResultLog(path, settings.results_mb * 1e6, points=settings.record)
        session.outputs.append(stack.enter_context(closing(results)))
    return session


def _allow_watching(session: Session, stack: ExitStack) -> None:
    source, path = session.feed.config.service.source or "", places().watch_socket
    try:
        watchers = stack.enter_context(closing(WatchSocket(session, source, path)))
    except OSError as error:
        log.warning("`milliflow view` will not work: cannot listen at %s: %s", path, error)
        return
    session.outputs.append(watchers)
    session.on_frame = watchers.write_frame


def _data_folder(settings: ServiceSettings) -> Path:
    folder = settings.folder or places().data
    with suppress(OSError):
        folder.mkdir(0o750, parents=True, exist_ok=True)
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(
            f"the service cannot write to {folder}. Give its user that folder and, under systemd, "
            "add it to the unit's ReadWritePaths"
        )
    return folder


def _log_golden_error(model: str, engine: str, error: float) -> None:
    log.info("%s on %s matches its golden sequence to %.1g", Path(model).name, engine, error)


def _remove_status() -> None:
    with suppress(OSError):
        places().status.unlink()
