#!/bin/sh
# Install a staged package, settings and model in a root file system.
# Usage: install.sh ROOT STAGE [APT_PACKAGE...], as the first process of new mount and PID namespaces.
#
# The mounts exist only in that namespace, so the kernel undoes them however this ends. No folder of
# the host is mounted, and the tree is written only from inside its chroot, where links stay in it.
set -eu
[ $$ = 1 ] || { echo "install.sh must be run by milliflow image" >&2; exit 2; }
root=$1 stage=$2
shift 2
umask 022
trap 'exit 130' INT TERM HUP

inside() {
    env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/run TMPDIR=/run LC_ALL=C.UTF-8 \
        DEBIAN_FRONTEND=noninteractive "$(command -v chroot)" "$root" "$@" </dev/null
}

mount -t proc proc "$root/proc"
mount -t tmpfs -o mode=1777 tmpfs "$root/run"
mount -t tmpfs -o mode=755 tmpfs "$root/dev"
for node in null zero full random urandom; do
    touch "$root/dev/$node"
    mount --bind "/dev/$node" "$root/dev/$node"
done
ln -s /proc/self/fd "$root/dev/fd"
# ONNX Runtime on Arm does not load without these lists of cores.
mount -t tmpfs -o mode=755 tmpfs "$root/sys"
cpus=$root/sys/devices/system/cpu
mkdir -p "$cpus"
echo 0 | tee "$cpus/possible" "$cpus/present" >"$cpus/online"
cp -RL "$stage" "$root/run/stage"

if ! inside true 2>/dev/null; then
    echo "milliflow: this machine cannot run the tree's programs. Install qemu-user-static" >&2
    exit 2
fi

# With the first, NVIDIA's packages do not look for a boot loader to update. With the second, no
# package starts a daemon. Both are links into /run, so even a kill leaves neither in force.
switches="/opt/nvidia/l4t-packages/.nv-l4t-disable-boot-fw-update-in-preinstall /usr/sbin/policy-rc.d"
refusal=/run/stage/refuse
printf '#!/bin/sh\nexit 101\n' >"$root$refusal"
chmod 755 "$root$refusal"

identities() {
    inside sh -c 'find /etc/machine-id /var/lib/dbus/machine-id /etc/ssh/ssh_host_* \
        -type f -size +16c 2>/dev/null || true'
}
before=$(identities)

tidy() {
    for switch in $switches; do
        [ "$(inside readlink "$switch")" != $refusal ] || inside rm "$switch"
    done
    # Some packages make an identity as they install, which every device would then share.
    for file in $(identities | grep -vxF -e "$before"); do
        if [ "$file" = /etc/machine-id ]; then inside cp /dev/null "$file"; else inside rm "$file"; fi
    done
}
trap tidy EXIT

if [ $# -gt 0 ]; then
    for switch in $switches; do
        inside mkdir -p "${switch%/*}"
        inside test -e "$switch" || inside ln -sf $refusal "$switch"
    done
    resolver=$(inside readlink -m /etc/resolv.conf)
    case $resolver in /run/*) inside install -D /dev/null "$resolver" ;; esac
    if [ -f /etc/resolv.conf ] && [ -f "$root$resolver" ]; then
        cp /etc/resolv.conf "$root/run/host-resolv.conf"
        mount --bind "$root/run/host-resolv.conf" "$root$resolver"
    fi
    inside apt-get update
    inside apt-get install --yes --no-install-recommends -o Dpkg::Use-Pty=0 -- "$@"
    inside apt-get clean
fi

inside dpkg --force-confold --install /run/stage/milliflow.deb
inside /opt/milliflow/bin/python -I -B -m milliflow_deploy.image.inside /run/stage
inside systemctl --quiet enable milliflow.service
