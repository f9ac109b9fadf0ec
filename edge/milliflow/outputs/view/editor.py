"""The room editor's state: the draft that all open pages share, its preview, and saving it."""

import logging
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from milliflow.config import Config
from milliflow.outputs.view.layout import Layout, RefusalError
from milliflow.outputs.view.merge import file_changes, merge
from milliflow.outputs.view.messages import EditTarget, Json
from milliflow.outputs.view.runs import Run
from milliflow.outputs.view.settings_file import read_text, settings_in, write_edited
from milliflow.schema import validate

if TYPE_CHECKING:
    from milliflow.outputs.view.preview import Preview

logger = logging.getLogger(__name__)


def edit_target(path: Path, given: Config | None = None) -> EditTarget:
    """For a run whose file, environment and flags together make `given`."""
    text = read_text(path)
    overridden = Layout.of(given).differences(Layout.of(settings_in(text))) if given else ()
    return EditTarget(path=path.absolute(), text=text, overridden=tuple(sorted(overridden)))


class Editor:
    """Starts from `layout`, which need not be the one that the run has."""

    def __init__(self, run: Run, target: EditTarget, layout: Layout) -> None:
        self._run, self._target = run, target
        self._running = Layout.of(run.setup.config)
        self._saved = self._draft = layout
        self._text = target.text
        """What the file holds, unless it has been changed from outside."""
        self._origin = target.text, layout
        """The user's own last text, and its layout. Every save edits this text afresh, so that
        undoing a saved change also restores its comments."""
        self._revision = 0
        self._preview: Preview | None = None
        self._lock = threading.RLock()
        self._start_preview()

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

    def change(self, values: Json, query: Json) -> None:
        """Replace the draft, if its `revision` is that of `query`. An error leaves it as it was."""
        with self._lock:
            self._adopt(self._checked(values, query))

    def save(self, values: Json, query: Json) -> None:
        """Replace the draft, merge what others have written to the file, and write it there.

        Where both changed one setting, the `keep` of `query` must be "page" or "file".
        """
        path, keep = self._target.path, query.get("keep")
        with self._lock:
            draft = typed = self._checked(values, query)
            text, origin = read_text(path), self._origin
            if text is None and self._text is not None and keep != "again":
                reason = f"Not saved: {path.name} has been removed"
                raise RefusalError(reason, choices={"again": "Write it again"})
            if text is not None and text != self._text:
                before = Layout.of(settings_in(self._text), self._saved)
                now = Layout.of(settings_in(text), before, self._saved)
                # What is saved may have settings from a recording or a flag, which the file lacks.
                origin = text, merge(before, self._saved, now, "file")
                draft = merge(self._saved, draft, origin[1], keep)
                try:
                    draft.applied_to(self._run.setup.config)
                except RefusalError as error:
                    name = next(one.name for one in draft.places if one.id == error.fields[0][0])
                    reason = f"Not saved: “{name}” conflicts with changes made in {path.name}"
                    raise RefusalError(f"{reason}. {error}") from None
            in_file = Layout.of(settings_in(origin[0]), origin[1])
            edits = file_changes(in_file, origin[1], draft, self._target.overridden)
            self._text = write_edited(path, origin[0] or "", *edits)
            self._origin = origin
            self._saved = Layout.of(draft.applied_to(self._run.setup.config), draft)
            self._adopt(draft)
            self._revision += draft != typed  # So that the page that saved takes the merged draft.
        logger.info("Saved the room to %s", path)

    def _checked(self, values: Json, query: Json) -> Layout:
        if int(query.get("revision", self._revision)) != self._revision:
            raise RefusalError("Another page has changed the room")
        draft = validate(Layout, values, "layout")
        draft.applied_to(self._run.setup.config)
        if blocked := draft.differences(self._saved) & set(self._target.overridden):
            key = min(blocked)
            ids = [place.id for place in (*draft.places, *self._saved.places) if place.key == key]
            raise RefusalError(
                "A flag or the environment sets this. To change it here, start without that",
                tuple(ids[:1]) or key,
            )
        return draft

    def _adopt(self, draft: Layout) -> None:
        previous, self._draft = self._draft, draft
        self._revision += 1
        if draft.differences(previous):
            self._start_preview()

    def _start_preview(self) -> None:
        config = self._draft.applied_to(self._run.setup.config)
        if self._preview is not None:
            self._preview.cancel()
        if self._draft.differences(self._running):
            from milliflow.outputs.view.preview import Preview  # It loads the whole runtime.

            self._preview = Preview(self._run, config)
        else:
            self._preview = None
            self._run.show(None)
