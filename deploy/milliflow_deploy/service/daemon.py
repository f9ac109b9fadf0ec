"""The service: a session that keeps retrying its sensor, with a watchdog and a status file."""

import logging
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from milliflow.commands.running import clear_falls_on_signal, stop_on_signals
from milliflow.errors import InputError, MilliflowError
from milliflow.outputs.view.watch_socket import WatchSocket
from milliflow.session import Session
from milliflow_deploy.service.instances import claim_name
from milliflow_deploy.service.monitor import Monitor
from milliflow_deploy.service.plan import Plan
from milliflow_deploy.service.storage import Storage, listen_to_frames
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
        source = _source(plan)
        stack.enter_context(claim_name(plan.where))
        session = Storage(plan.config, plan.folder).open_session(source, stack)
        if session.pipeline is None:
            prepare(plan)
        else:
            error = warm_up(session.pipeline, plan.config, sweeps=plan.sweeps)
            _log_golden_error(plan.models[0], session.pipeline.engine.name, error)
        _allow_watching(session, source, plan.where.watch_socket, stack)
        monitor = Monitor(session, plan.where.status)
        stack.callback(_remove, plan.where.status)
        stack.enter_context(stop_on_signals(session.stop))
        stack.enter_context(clear_falls_on_signal(session.clear_falls))
        log.info("Sensing from %s", source)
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


def _source(plan: Plan) -> str:
    if plan.config.service.source is None:
        raise InputError(
            f"no sensor is set. Give one, or set source under [service] in {plan.where.config}"
        )
    return plan.config.service.source


def _allow_watching(session: Session, source: str, path: Path, stack: ExitStack) -> None:
    try:
        watchers = stack.enter_context(closing(WatchSocket(session, source, path)))
    except OSError as error:
        log.warning("`milliflow view` will not work: cannot listen at %s: %s", path, error)
        return
    session.outputs.append(watchers)
    listen_to_frames(session, watchers.write_frame)


def _log_golden_error(model: str, engine: str, error: float) -> None:
    log.info("%s on %s matches its golden sequence to %.1g", Path(model).name, engine, error)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
