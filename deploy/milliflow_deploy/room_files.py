"""Print the room's files of each service that has a `service.folder`, each followed by a NUL.

The package's prerm runs this. By the time of a purge, this program and the settings are gone.
"""

import sys
from contextlib import suppress

from milliflow.config import load_config
from milliflow.errors import InputError
from milliflow_deploy.places import ROOM_FILE, known_names, places

if __name__ == "__main__":
    for name in (None, *known_names()):
        with suppress(InputError):
            if folder := load_config(places(name).config).service.folder:
                for file in (ROOM_FILE, f"{ROOM_FILE}.unread"):
                    sys.stdout.buffer.write(bytes(folder / file) + b"\0")
