"""From raw stepped-frequency sweeps to points.

    from pathlib import Path

    from milliflow.config.radar import RadarSettings
    from milliflow.radar import Preprocessor
    from milliflow.sensors.sweep_file import read_sweeps

    preprocessor = None
    for sweep in read_sweeps(Path("walk.npz")):  # From: milliflow simulate walk.npz --motions walk
        preprocessor = preprocessor or Preprocessor(sweep.layout, RadarSettings())
        frame = preprocessor.process(sweep)
        power = preprocessor.heat_map  # One value for each cell of preprocessor.grid.

`milliflow.radar.calibration.from_reflector` computes factors for the `radar.calibration` setting.
"""

from milliflow.radar.preprocessor import Preprocessor

__all__ = ["Preprocessor"]
