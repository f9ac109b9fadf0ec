# ruff: noqa: N801, N802, N803, N806
"""Stands in for Vayyar's `vtrigU.py` 1.4.3, with its quirks. No radar has checked it.

Tests copy it to a folder. The file `trouble` there makes it misbehave, and `calls` lists what
was called.
"""

import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

VTRIG_U_TXMODE__HIGH_RATE, VTRIG_U_TXMODE__MED_RATE, VTRIG_U_TXMODE__LOW_RATE = 0, 1, 2
_TX_FROM_MODE = {0: range(9, 13), 1: range(1, 21, 2), 2: range(1, 21)}
_HERE = Path(__file__).parent
_state = SimpleNamespace(ready=False, settings=None, rows=None)
_rng = np.random.default_rng()


class vtrigUError(Exception):
    def __init__(self, context, code):
        super().__init__(f"{context}: error {code}")
        self.code = code


class vtrigUSettingsError(Exception):
    def __init__(self, code):
        super().__init__(f"Invalid settings: rule {code}")
        self.code = code


def _enter(name):
    with (_HERE / "calls").open("a") as file:
        file.write(name + "\n")
    if name != "Init" and not _state.ready:
        raise vtrigUError(name, 1)
    trouble = (_HERE / "trouble").read_text() if (_HERE / "trouble").exists() else ""
    if trouble == "unplugged":
        raise vtrigUError(name, 8)
    return trouble


def FrequencyRange(freqStartMHz, freqStopMHz, numFreqPoints):
    if not isinstance(numFreqPoints, int):
        raise TypeError("ctypes takes no float for an int")
    return SimpleNamespace(**locals())


def RecordingSettings(freqRange, rbw_khz, mode):
    return SimpleNamespace(**locals())


def Init():
    if _enter("Init") == "no library":
        raise ValueError("Could not load vtrigU library at:", "/usr/lib/vtrigU/libvtrigU.so")
    print("chatter from the library", flush=True)
    _state.ready = True


def GetFrequencyLimits():
    return SimpleNamespace(min_MHz=62000.0, max_MHz=69000.0, nPointsMin=2, nPointsMax=151)


def GetRbwLimits():
    return SimpleNamespace(min_KHz=10.0, max_KHz=800.0)


def ApplySettings(settings):
    _enter("ApplySettings")
    start, stop, tones = vars(settings.freqRange).values()
    rules = (
        stop > start,
        start >= 62000 and stop <= 69000,
        stop - start >= 150,
        2 <= tones <= 151,
        10 <= settings.rbw_khz <= 800,
    )
    if not all(rules):
        raise vtrigUSettingsError(rules.index(False) + 1)
    _state.settings = settings


def GetSettings():
    raise NameError("name 'settings' is not defined")


def GetFreqVector_MHz():
    """The synthesiser's own steps, a little off what was asked for."""
    start, stop, tones = vars(_state.settings.freqRange).values()
    return [start + i * round((stop - start) / (tones - 1), 1) for i in range(tones)]


def GetAntennaPairs(txMode=None):
    txMode = GetSettings().mode if txMode is None else txMode
    return [(tx, rx) for tx in _TX_FROM_MODE[txMode] for rx in range(21, 41)]


def Record():
    trouble = _enter("Record")
    if _state.settings is None:
        raise vtrigUError("Record", 3)
    time.sleep(60 if trouble == "silent" else 0.05)
    if trouble == "slow start" and _state.rows is None:
        time.sleep(0.6)
    pairs = GetAntennaPairs(_state.settings.mode)
    noise = _rng.normal(0, 0.01, (len(pairs), _state.settings.freqRange.numFreqPoints))
    noise *= {"frozen": 0, "garbage": np.nan}.get(trouble, 1)
    _state.rows = noise + np.array([[complex(tx, rx)] for tx, rx in pairs])


def GetRecordingResult():
    """Each sample is near `tx + rx * 1j`, so that a test can see where it ends up."""
    if _state.rows is None:
        raise vtrigUError("GetRecordingResult", 4)
    pairs = GetAntennaPairs(_state.settings.mode)
    return {pair: [complex(v) for v in row] for pair, row in zip(pairs, _state.rows, strict=True)}


def EnterStandbyMode():
    _enter("EnterStandbyMode")
