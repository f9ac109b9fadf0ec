"""Power, temperature, clocks and throttling, from sysfs or tegrastats. Nothing here writes."""

import re
import shutil
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

INTERVAL_S = 0.2

# Orin Nano and NX, then Thor, then AGX Orin, which has no rail for the whole module.
_TOTALS = (("VDD_IN",), ("VIN",), ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"))
_SWITCHED_OFF_C = -100  # Such a sensor reads -256.


@dataclass(frozen=True)
class Sample:
    """One reading of the board. None is what it does not report."""

    time_s: float
    """On `time.monotonic`, which all processes share."""
    power_w: float | None = None
    temperature_c: float | None = None
    """The hottest sensor."""
    cpu_mhz: float | None = None
    gpu_mhz: float | None = None
    overcurrent_events: float | None = None
    """Since boot."""
    heat_throttled: bool | None = None


def read_sysfs(root: Path = Path("/sys")) -> Sample:
    """hwmon numbers move between boots, so everything is found by its label."""
    zones = _numbers(root.glob("class/thermal/thermal_zone*/temp"))
    cpus = _numbers(root.glob("devices/system/cpu/cpufreq/policy*/scaling_cur_freq"))
    gpus = _numbers(root.glob("class/devfreq/*gpu*/cur_freq"))
    events = _numbers(
        counter
        for hwmon in root.glob("class/hwmon/hwmon*")
        if _text(hwmon / "name") == "soctherm_oc"
        for counter in hwmon.glob("oc?_event_cnt")
    )
    caps = _numbers(
        device / "cur_state"
        for device in root.glob("class/thermal/cooling_device*")
        if "freq" in _text(device / "type")  # A fan is a cooling device too.
    )
    return Sample(
        time.monotonic(),
        power_w=_total_w(_rails_w(root)),
        temperature_c=_hottest_c(zone / 1e3 for zone in zones),
        cpu_mhz=max(cpus) / 1e3 if cpus else None,
        gpu_mhz=max(gpus) / 1e6 if gpus else None,
        overcurrent_events=sum(events) if events else None,
        heat_throttled=any(caps) if caps else None,
    )


def parse_tegrastats(line: str) -> Sample:
    rails = {name: int(mw) / 1e3 for name, mw in re.findall(r"\b(V\w+) (\d{1,9})mW", line)}
    temperatures = re.findall(r"\w@(-?\d{1,3}(?:\.\d+)?)C", line)
    cpus = re.search(r"CPU \[(.*?)\]", line)
    gpus = re.search(r"GR3D_FREQ (?:\d+%)?@\[?([\d,]+)", line)
    return Sample(
        time.monotonic(),
        power_w=_total_w(rails),
        temperature_c=_hottest_c(map(float, temperatures)),
        cpu_mhz=max(map(float, re.findall(r"@(\d+)", cpus[1] if cpus else "")), default=None),
        gpu_mhz=max(map(float, re.findall(r"\d+", gpus[1] if gpus else "")), default=None),
    )


@contextmanager
def sampling(root: Path = Path("/sys")) -> Iterator[list[Sample]]:
    """A list that grows during the block. tegrastats supplies what sysfs keeps from this user."""
    samples: list[Sample] = []
    done = threading.Event()

    def poll() -> None:
        while not done.wait(INTERVAL_S):
            samples.append(read_sysfs(root))

    def listen(lines: Iterable[str]) -> None:
        for line in lines:
            stats, sysfs = vars(parse_tegrastats(line)), vars(read_sysfs(root))
            either = {key: stats[key] if value is None else value for key, value in sysfs.items()}
            samples.append(Sample(**either))

    with ExitStack() as stack:
        if read_sysfs(root).power_w is None and shutil.which("tegrastats"):
            command = ["tegrastats", "--interval", str(round(1e3 * INTERVAL_S))]
            child = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            stack.enter_context(child)
            thread, stop = threading.Thread(target=listen, args=[child.stdout]), child.terminate
        else:
            thread, stop = threading.Thread(target=poll), done.set
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop)
        yield samples


def _rails_w(root: Path) -> dict[str, float]:
    rails = {}
    for label in root.glob("bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in*_label"):
        channel = label.name.removeprefix("in").removesuffix("_label")
        readings = _numbers(label.with_name(f"{kind}{channel}_input") for kind in ("in", "curr"))
        if len(readings) == 2:
            rails[_text(label)] = readings[0] * readings[1] / 1e6
    for microwatts in _numbers(root.glob("bus/i2c/drivers/ina238/*/hwmon/hwmon*/power1_input")):
        rails["VIN"] = microwatts / 1e6
    return rails


def _total_w(rails: Mapping[str, float]) -> float | None:
    for names in _TOTALS:
        if all(name in rails for name in names):
            return sum(rails[name] for name in names)
    return None


def _hottest_c(temperatures: Iterable[float]) -> float | None:
    return max((value for value in temperatures if value > _SWITCHED_OFF_C), default=None)


def _numbers(paths: Iterable[Path]) -> list[int]:
    return [int(text) for text in map(_text, paths) if re.fullmatch(r"-?\d+", text)]


def _text(path: Path) -> str:
    try:
        with path.open("rb", buffering=0) as file:
            # The zone of a block that is powered down answers EAGAIN, which arrives as None.
            return (file.read(4096) or b"").decode().strip()
    except OSError:
        return ""
