"""The room editor's state: the draft that all open pages share, its preview, and saving it."""

import logging
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.outputs.view.layout import Key, Layout
from milliflow.outputs.view.messages import EditTarget, Json
from milliflow.outputs.view.runs import Run
from milliflow.outputs.view.settings_file import read_settings, update_settings
from milliflow.schema import validate

if TYPE_CHECKING:
    from milliflow.outputs.view.preview import Preview

logger = logging.getLogger(__name__)


def edit_target(path: Path, given: Config) -> EditTarget:
    """For a run whose file, environment and flags together make `given`."""
    overridden = Layout.of(given).differences(Layout.of(read_settings(path)))
    return EditTarget(path=path.absolute(), overridden=tuple(sorted(overridden)))


class Editor:
    """Starts from `layout`, which need not be the one that the run has."""

    def __init__(self, run: Run, target: EditTarget, layout: Layout) -> None:
        self._run, self._target = run, target
        self._running = Layout.of(run.setup.config)
        self._saved = self._draft = layout
        self._only_in_recording = layout.differences(Layout.of(read_settings(target.path)))
        """Settings that came with the source. Saving adds them, so that the file is whole."""
        self._only_in_recording -= set(target.overridden)
        self._revision = 0
        self._preview: Preview | None = None
        self._lock = threading.RLock()
        self._start_preview(layout.applied_to(run.setup.config))

    def status(self) -> Json:
        with self._lock:
            preview = self._preview
            edit = {
                "file": self._target.path.name,
                "revision": self._revision,
                "saved": self._saved.model_dump(mode="json"),
                "unsaved": bool(self._draft.differences(self._saved)),
                "needs_restart": bool(self._saved.differences(self._running)),
                "progress": preview.progress if preview and not preview.ready else None,
                "problem": preview.problem if preview else None,
            }
            return self._draft.as_json() | {"edit": edit}

    def change(self, values: Json) -> None:
        """Replace the draft. An `InputError` leaves it as it was."""
        draft = validate(Layout, values, "layout")
        config = draft.applied_to(self._run.setup.config)
        with self._lock:
            if blocked := draft.differences(self._saved) & set(self._target.overridden):
                raise InputError(
                    f"{'.'.join(min(blocked))} is set by a flag or the environment, which "
                    "overrides the file. To change it here, start without that"
                )
            previous, self._draft = self._draft, draft
            self._revision += 1
            if draft.differences(previous):
                self._start_preview(config)

    def save(self, values: Json) -> None:
        """Replace the draft, and write it to the file."""
        with self._lock:
            self.change(values)
            checked = Layout.of(self._draft.applied_to(self._run.setup.config))
            keys = checked.differences(self._saved) | self._only_in_recording
            wanted = checked.settings()
            # In the draft's order, and then those that are removed.
            changes = {key: wanted.get(key) for key in (*wanted, *sorted(keys)) if key in keys}
            renames: dict[Key, str] = {
                ("room", place.kind, place.saved_name): place.name
                for place in self._draft.places
                if place.saved_name is not None and place.saved_name != place.name
            }
            update_settings(self._target.path, changes, renames)
            self._saved = self._draft = checked
            self._only_in_recording = set()
        logger.info("Saved the room to %s", self._target.path)

    def _start_preview(self, config: Config) -> None:
        if self._preview is not None:
            self._preview.cancel()
        if self._draft.differences(self._running):
            from milliflow.outputs.view.preview import Preview  # It loads the whole runtime.

            self._preview = Preview(self._run, config)
        else:
            self._preview = None
            self._run.show(None)
