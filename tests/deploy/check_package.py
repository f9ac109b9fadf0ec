"""What ctest checks in a built package. A build host needs only the standard library for it."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKAGE, UNPACKED = Path(os.environ["PACKAGE"]), Path(os.environ["UNPACKED"])
DEVICE = os.environ["DEVICE"]
ARCHITECTURE, ELF_MACHINE = ("amd64", 62) if DEVICE == "amd64" else ("arm64", 183)
(SITE,) = UNPACKED.glob("opt/milliflow/lib/python3.*/site-packages")
PYTHON = SITE.parent.name
UNITS = sorted((UNPACKED / "usr/lib/systemd/system").iterdir())


def output(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def field(name):
    return output("dpkg-deb", "--field", PACKAGE, name).strip()


def canonical(name):
    return re.sub(r"[-_.]+", "-", name).lower()


class Control(unittest.TestCase):
    def test_is_at_most_120_mb(self):
        self.assertLessEqual(PACKAGE.stat().st_size, 120e6)

    def test_asks_for_the_python_that_its_wheels_need(self):
        self.assertEqual(field("Architecture"), ARCHITECTURE)
        self.assertEqual(field("Depends").partition(",")[0], PYTHON)
        self.assertEqual(os.readlink(UNPACKED / "opt/milliflow/bin/python"), f"/usr/bin/{PYTHON}")  # noqa: PTH115
        expected = {"jetpack6": "python3.10", "jetpack7": "python3.12"}
        self.assertEqual(expected.get(DEVICE, PYTHON), PYTHON)

    def test_asks_for_what_tls_and_tensorrt_need(self):
        self.assertIn("ca-certificates", field("Depends").split(", "))
        recommended = field("Recommends").split(", ")
        self.assertEqual("python3-libnvinfer" in recommended, DEVICE != "amd64")
        self.assertEqual("libcudla-12-6" in recommended, DEVICE == "jetpack6")

    def test_upgrades_keep_the_settings(self):
        names = (UNPACKED / "DEBIAN/conffiles").read_text().split()
        self.assertEqual(names, ["/etc/milliflow/config.toml"])
        self.assertTrue((UNPACKED / names[0][1:]).is_file())

    def test_maintainer_scripts_parse(self):
        for name in ("postinst", "prerm", "postrm"):
            self.assertTrue(os.access(UNPACKED / "DEBIAN" / name, os.X_OK))
            output("sh", "-n", UNPACKED / "DEBIAN" / name)

    def test_root_owns_everything_and_anyone_may_read_it(self):
        for line in output("dpkg-deb", "--contents", PACKAGE).splitlines():
            self.assertRegex(line, r"^(-rw-r--r--|[-d]rwxr-xr-x|lrwxrwxrwx) root/root ")


class Contents(unittest.TestCase):
    def setUp(self):
        folders = (path.name.removesuffix(".dist-info") for path in SITE.glob("*.dist-info"))
        self.held = {canonical(name): version for name, version in (f.split("-") for f in folders)}

    def test_holds_every_pin(self):
        pins = re.findall(r"^(\S+)==(\S+)", (ROOT / f"deploy/locks/{DEVICE}.txt").read_text(), re.M)
        self.assertGreater(len(pins), 20)
        self.assertEqual({name: self.held.get(name) for name, _ in pins}, dict(pins))

    def test_holds_no_torch_and_no_tensorrt(self):
        self.assertEqual(
            [name for name in self.held if re.match("torch|tensorrt|nvidia", name)], []
        )

    def test_sees_the_systems_tensorrt_and_brings_its_own_cuda_bindings(self):
        settings = (UNPACKED / "opt/milliflow/pyvenv.cfg").read_text()
        self.assertIn("include-system-site-packages = true", settings)
        major = {"jetpack6": "12", "jetpack7": "13", "amd64": ""}[DEVICE]
        self.assertEqual(self.held.get("cuda-bindings", "").partition(".")[0], major)

    def test_holds_every_shipped_model_and_script_whole(self):
        files = [*(ROOT / "edge").glob("milliflow/models/*/*"), *(ROOT / "edge").rglob("*.js")]
        self.assertTrue(files)
        for path in files:
            packaged = SITE / path.relative_to(ROOT / "edge")
            self.assertTrue(packaged.read_bytes() == path.read_bytes(), packaged)

    def test_holds_the_launcher_and_the_udev_rules(self):
        self.assertTrue(os.access(UNPACKED / "usr/bin/milliflow", os.X_OK))
        self.assertTrue((UNPACKED / "usr/lib/udev/rules.d/70-milliflow.rules").is_file())

    def test_holds_the_template_unit_and_a_folder_for_its_settings(self):
        self.assertIn("milliflow@.service", [unit.name for unit in UNITS])
        self.assertTrue((UNPACKED / "etc/milliflow/instances").is_dir())


class Libraries(unittest.TestCase):
    def test_every_binary_suits_the_processor_the_python_and_the_glibc(self):
        newest = int(re.search(r"libc6 \(>= 2\.(\d+)\)", field("Depends"))[1])
        binaries = [path for path in SITE.rglob("*.so*") if path.is_file()]
        self.assertGreater(len(binaries), 50)
        for path in binaries:
            content = path.read_bytes()
            self.assertEqual(int.from_bytes(content[18:20], "little"), ELF_MACHINE, path)
            needed = map(int, re.findall(rb"GLIBC_2\.(\d+)", content))
            self.assertLessEqual(max(needed, default=0), newest, path)
            if tag := re.search(r"\.cpython-3(\d+)-", path.name):
                self.assertEqual(f"python3.{tag[1]}", PYTHON, path)


@unittest.skipUnless(shutil.which("systemd-analyze"), "needs systemd-analyze")
class Units(unittest.TestCase):
    def test_systemd_accepts_them(self):
        self.assertEqual(len(UNITS), 3)
        with tempfile.TemporaryDirectory() as folder:
            # The program must exist, and the package is not installed here.
            for unit in UNITS:
                text = unit.read_text().replace("=/usr/bin/", f"={UNPACKED}/usr/bin/")
                Path(folder, unit.name).write_text(text)
            output("systemd-analyze", "verify", "--recursive-errors=no", *Path(folder).iterdir())

    def test_exposure_is_at_most_4_5(self):
        for unit in UNITS:
            output("systemd-analyze", "security", "--offline=true", "--threshold=45", unit)


if __name__ == "__main__":
    unittest.main()
