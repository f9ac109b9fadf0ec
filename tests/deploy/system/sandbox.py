"""A root file system that can be installed into and booted, without touching this machine.

Everything is in one temporary folder, in namespaces with shifted user ids, and in one new cgroup.
No mount is ever made in this machine's own namespace, so deleting the folder cannot reach past it.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
FIRST_ID = 200_000
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C.UTF-8"}
RELEASE = "# R36 (release), REVISION: 4.3, GCID: 1, BOARD: generic, EABI: aarch64\n"

_BOOT = """
set -e
mount --bind "$1" "$1"; cd "$1"
mount -t proc proc proc
mount -t tmpfs -o mode=755 tmpfs sys; mkdir -p sys/fs/cgroup; mount -t cgroup2 cgroup sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs dev
for node in null zero random urandom; do touch dev/$node; mount --bind /dev/$node dev/$node; done
mkdir dev/pts; mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts; ln -s pts/ptmx dev/ptmx
mkdir -p old; pivot_root . old; umount -l /old
exec env -i container=test /lib/systemd/systemd --system --unit=multi-user.target
"""


def run(*command, check=True, **options):
    options.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0 or not check, f"{command}\n{done.stdout}{done.stderr}"
    return done


def unavailable(reason):
    pytest.skip(f"this system cannot run the sandbox: {reason}")


def mounts_under(folder):
    points = (line.split()[4] for line in Path("/proc/self/mountinfo").read_text().splitlines())
    return [point for point in points if Path(point).is_relative_to(folder)]


def shifted(*command, cgroup="-"):
    return [sys.executable, "-I", HERE / "userns.py", FIRST_ID, cgroup, *command]


@contextmanager
def scratch():
    """A folder that the shifted users can reach."""
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        unavailable("it needs root on Debian or Ubuntu")
    trial = run(*shifted("unshare", "-mpnf", "--mount-proc", "true"), check=False, cwd="/")
    if trial.returncode:
        unavailable(trial.stderr)
    memory = os.statvfs("/dev/shm")  # Far quicker than a disk to fill and to empty.
    usable = memory.f_bavail * memory.f_frsize > 6e9 and not memory.f_flag & os.ST_NOEXEC
    parent = "/dev/shm" if usable else "/var/tmp"
    folder = Path(tempfile.mkdtemp(prefix="milliflow-", dir=parent)).resolve()
    folder.chmod(0o755)
    try:
        yield folder
    finally:
        assert mounts_under(folder) == []
        run("rm", "-rf", "--one-file-system", folder)


def apt(architecture, *arguments, cwd=None):
    """apt-get with this machine's sources, but a state of its own in which nothing is installed."""
    state = ROOT / ".tools/apt" / architecture
    for name in ("lists", "archives"):
        (state / name / "partial").mkdir(parents=True, exist_ok=True)
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Install-Recommends": "false",
        "APT::Sandbox::User": "root",
        "Dir::Etc::parts": "-",  # Its hooks are for this machine's own cache.
        "Dir::State": state,
        "Dir::State::status": os.devnull,
        "Dir::Cache": state,
    }
    options = [f"-o{name}={value}" for name, value in settings.items()]
    return run("apt-get", "--yes", *options, *arguments, cwd=cwd), state


def make_tree(root, architecture, packages):
    """A small Debian that looks like Jetson Linux. Packages are unpacked, and no script is run."""
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    apt(architecture, "update")
    apt(architecture, "clean")
    wanted = ["?essential", "systemd", "passwd", "libstdc++6", "usr-is-merged", "ca-certificates"]
    wanted += packages
    _, state = apt(architecture, "install", "--download-only", *wanted)
    for package in sorted(state.glob("archives/*.deb")):
        script = 'dpkg-deb --fsys-tarfile "$1" | tar -x --keep-directory-symlink -C "$2"'
        run("bash", "-o", "pipefail", "-c", script, "-", package, root)
        register(root, run("dpkg-deb", "--field", package).stdout)
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    (root / "etc/machine-id").touch()
    (root / "etc/nv_tegra_release").write_text(RELEASE)


def register(root, control):
    """Tell the tree's dpkg that a package is installed."""
    fields = dict(line.split(": ", 1) for line in control.splitlines() if ": " in line)
    name = fields["Package"] + f":{fields['Architecture']}" * (fields.get("Multi-Arch") == "same")
    database = root / "var/lib/dpkg"
    (database / "info").mkdir(parents=True, exist_ok=True)
    (database / "info/format").write_text("1\n")
    (database / f"info/{name}.list").touch()
    with (database / "status").open("a") as status:
        status.write(f"Status: install ok installed\n{control}\n")


def hand_over(folder):
    run("chown", "-hR", f"{FIRST_ID}:{FIRST_ID}", folder)


def wait_for(condition, limit_s=120):
    """The condition's first true value."""
    deadline_s = time.monotonic() + limit_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "timed out"
        time.sleep(0.2)
    return value


class Machine:
    """A tree that is running under its own systemd, with no network."""

    def __init__(self, root, pid):
        self.root, self._pid = root, pid

    def sh(self, script, check=True):
        enter = ["nsenter", f"--target={self._pid}", "--all"]
        return run(*enter, "sh", "-ec", script, env=ENVIRONMENT | {"HOME": "/root"}, check=check)

    def unit(self, name="milliflow"):
        lines = self.sh(f"systemctl show {name}", check=False).stdout.splitlines()
        return dict(line.split("=", 1) for line in lines if "=" in line)

    def status(self, name="milliflow"):
        return json.loads(self.sh(f"cat /run/{name}/status.json", check=False).stdout or "{}")

    def journal(self, options=""):
        return self.sh(f"journalctl --sync; journalctl -t milliflow -o cat {options}").stdout


@contextmanager
def booted(root):
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    hierarchies = [Path(point) for _, point, kind, *_ in mounts if kind == "cgroup2"]
    if not hierarchies or not os.access(hierarchies[0], os.W_OK):
        unavailable("it has no writable cgroup2 hierarchy")
    cgroup = Path(tempfile.mkdtemp(prefix="milliflow-test-", dir=hierarchies[0]))
    try:
        cgroup.chmod(0o755)
        for name in ("", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
            os.chown(cgroup / name, FIRST_ID, FIRST_ID)
        namespaces = ["--mount", "--pid", "--net", "--ipc", "--uts", "--cgroup"]
        boot = ["unshare", *namespaces, "--fork", "--kill-child", "sh", "-c", _BOOT, "-", root]
        command = list(map(str, shifted(*boot, cgroup=cgroup)))
        with psutil.Popen(command, env=ENVIRONMENT, cwd="/", stdin=subprocess.DEVNULL) as outer:
            try:
                yield Machine(root, wait_for(lambda: _first_process(outer), 30))
            finally:
                outer.kill()
    finally:
        wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), 30)
        for folder, _, _ in os.walk(cgroup, topdown=False):
            Path(folder).rmdir()


def _first_process(outer):
    """Only once it is systemd: by then nothing of this machine is mounted in its namespace."""
    assert outer.poll() is None, "the tree did not boot"
    firsts = (first for unshare in outer.children() for first in unshare.children())
    return next((first.pid for first in firsts if first.name() == "systemd"), None)
