import json
import platform
import re
import shutil
import time
from functools import partial
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow_deploy.bench import telemetry
from milliflow_deploy.bench.floor import measure_floor
from milliflow_deploy.bench.report import Report
from milliflow_deploy.bench.survey import summarise
from milliflow_deploy.bench.telemetry import Sample, parse_tegrastats, read_sysfs

# Shortened lines that users of these boards have published.
AGX_ORIN = (
    "RAM 4321/62801MB (lfb 1759x4MB) CPU [0%@729,off] EMC_FREQ 0%@2133 GR3D_FREQ 0%@[0,0] "
    "CV0@-256C CPU@44.562C Tboard@32C VDD_GPU_SOC 2340mW/2340mW VDD_CPU_CV 390mW/390mW "
    "VIN_SYS_5V0 4025mW/4025mW NC 0mW/0mW VDDQ_VDD2_1V8AO 301mW/301mW NC 0mW/0mW"
)
ORIN_NANO = (
    "11-15-2024 08:38:09 RAM 6185/7620MB CPU [15%@729,11%@729] EMC_FREQ 43%@2133 "
    "GR3D_FREQ 63%@[621] NVDEC off cpu@53.968C gpu@53.343C VDD_IN 12479mW/12479mW "
    "VDD_CPU_GPU_CV 4667mW/4667mW VDD_SOC 2817mW/2817mW"
)
THOR = (
    "CPU [2%@972,1%@972] cpu@60.406C tj@63.281C/70.0C VDD_GPU 37528mW/37528mW/37528mW "
    "VIN_SYS_5V0 18331mW/18331mW/18331mW VIN 87426mW/43713mW/87426mW"
)
RAILS = "bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon3"
SYSFS = {
    f"{RAILS}/in1_label": "VDD_IN",
    f"{RAILS}/in1_input": 5000,
    f"{RAILS}/curr1_input": 1200,
    f"{RAILS}/in7_label": "Sum of shunt voltages",
    f"{RAILS}/in7_input": 9,
    "class/thermal/thermal_zone0/temp": 51500,
    "class/thermal/thermal_zone1/temp": -256000,
    "class/thermal/thermal_zone2/temp/unreadable": "",
    "class/thermal/cooling_device0/type": "pwm-fan",
    "class/thermal/cooling_device0/cur_state": 2,
    "class/thermal/cooling_device1/type": "cpufreq-cpu0",
    "class/thermal/cooling_device1/cur_state": 0,
    "class/devfreq/17000000.gpu/cur_freq": 306000000,
    "class/hwmon/hwmon1/name": "soctherm_oc",
    "class/hwmon/hwmon1/oc1_event_cnt": 2,
    "class/hwmon/hwmon1/oc3_event_cnt": 5,
    "devices/system/cpu/cpufreq/policy0/scaling_cur_freq": 729600,
}


def figures(sample):
    return list(vars(sample).values())[1:]


@pytest.fixture
def sysfs(tmp_path):
    for name, value in SYSFS.items():
        (tmp_path / "sys" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "sys" / name).write_text(f"{value}\n")
    return tmp_path / "sys"


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return write


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (AGX_ORIN, [6.755, 44.562, 729, 0, None, None]),
        (ORIN_NANO, [12.479, 53.968, 729, 621, None, None]),
        (THOR, [87.426, 63.281, 972, None, None, None]),
        ("GR3D_FREQ @[314,315] gpu@-256C VDD_SOC 1mW", [None, None, None, 315, None, None]),
    ],
)
def test_tegrastats_lines(line, expected):
    assert figures(parse_tegrastats(line)) == pytest.approx(expected)


@given(st.sampled_from([AGX_ORIN, ORIN_NANO, THOR]), st.integers(0, 250))
def test_a_cut_line_gives_the_true_power_or_none(line, length):
    assert parse_tegrastats(line[:length]).power_w in (None, parse_tegrastats(line).power_w)


def test_sysfs(sysfs, tmp_path):
    assert figures(read_sysfs(sysfs)) == [6.0, 51.5, 729.6, 306, 7, False]
    assert figures(read_sysfs(tmp_path / "none")) == [None] * 6


def test_tegrastats_fills_in_for_sysfs(sysfs, program):
    (sysfs / RAILS / "curr1_input").unlink()
    program("tegrastats", f"echo '{ORIN_NANO}'; exec sleep 600")
    with telemetry.sampling(sysfs) as samples:
        while not samples:
            time.sleep(0.01)
    assert (samples[0].power_w, samples[0].temperature_c) == (12.479, 51.5)


def test_a_phase_gets_only_its_own_samples_and_events():
    samples = [Sample(t, power_w=t, overcurrent_events=3 + (t >= 2)) for t in range(6)]
    board = summarise(samples, 1.5, 4.5)
    assert (board.power_w, board.temperature_c, board.throttled) == (3, None, True)
    assert summarise(samples, 2.5, 4.5).throttled is False
    assert summarise(samples, 8, 9).throttled is None


def test_the_plain_command_reports_the_step_and_its_ratio(cli):
    status, out, _ = cli("bench", "--frames", 20, "--json")
    report = json.loads(out)
    assert status == 0 and report["frames"] == 20 and report["first_result_s"] > 0
    ratio = report["reference_product_ms"] / report["step"]["p50_ms"]
    assert report["times_faster_than_reference"] == pytest.approx(ratio, rel=1e-4)


def test_a_report_and_a_comparison(
    cli, home, jetson, standin, sysfs, program, tmp_path, monkeypatch
):
    program("nvpmodel", f'echo "$@" >> {tmp_path}/asked; echo "NV Power Mode: <15W>"; echo 0')
    monkeypatch.setattr(
        "milliflow_deploy.bench.survey.sampling", partial(telemetry.sampling, sysfs)
    )
    monkeypatch.setattr(telemetry, "INTERVAL_S", 0.03)
    options = ("--seconds", 0.2, "--rate", 20, "--precision", "fp32")
    assert cli("bench", "--report", tmp_path / "a", *options)[0] == 0
    report = Report.read(tmp_path / "a")
    labels = ["onnxruntime fp32", "tensorrt fp32", "tensorrt fp32 + graph"]
    assert [variant.label for variant in report.variants] == labels
    assert report.setup.power_mode == "<15W>" and (tmp_path / "asked").read_text() == "-q\n"
    for variant in report.variants:
        assert variant.golden_error < 1e-3 and variant.paced.frames_per_s <= 20.1
        assert variant.paced.network_p50_ms > 0
        assert variant.paced.energy_mj == pytest.approx(6000 / variant.paced.frames_per_s)
    page = (tmp_path / "a/report.html").read_text()
    plots = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", page)]
    assert [len(plot.findall("rect")) for plot in plots] == [6, 6, 0, 0]
    assert "&lt;15W&gt;" in page
    assert "--force" in cli("bench", "--report", tmp_path / "a")[2]

    (sysfs / RAILS / "curr1_input").unlink()
    standin.fault("wrong")
    shutil.rmtree(home.cache / "engines")  # The fault is the builder's.
    status, out, _ = cli("bench", "--report", tmp_path / "b", *options)
    assert status == 1 and "tensorrt fp32 did not run: tensorrt gets the golden" in out
    assert Report.read(tmp_path / "b").variants[0].paced.energy_mj is None
    changes = json.loads(cli("bench", "--compare", tmp_path / "a", tmp_path / "b", "--json")[1])
    rows = {(row["variant"], row["load"], row["figure"]): row for row in changes["figures"]}
    latency = rows["onnxruntime fp32", "paced", "p50 ms"]
    assert latency["ratio"] == latency["new"] / latency["old"]
    assert rows["tensorrt fp32", "paced", "p50 ms"]["new"] is None
    assert re.search(
        r"paced +W +6 +- +-", cli("bench", "--compare", tmp_path / "a", tmp_path / "b")[1]
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names an x86 kernel")
def test_the_floor_ignores_a_slow_blas_kernel_that_the_environment_forces(monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")
    library, _, kernel = measure_floor()["blas"].split()
    assert library == "openblas" and kernel != "Nehalem"
