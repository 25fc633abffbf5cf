#!/usr/bin/env bash
# The first process of a test host, already in namespaces of its own: boot.sh NAME DISK PACKAGES PYTHON_PREFIX
set -euo pipefail
name=$1 disk=$2 packages=$3 python=$4

hostname "$name"
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/sshd /run/packages "/run/$name"
# Under /run these hide nothing that a host needs, wherever the checkout and its Python lie.
mount --bind "$disk/home" "/run/$name"
mount --bind -o ro "$packages" /run/packages
for file in passwd shadow hosts resolv.conf; do
    mount --bind "$disk/$file" "/etc/$file"
done
if [[ $python == /tmp/* ]]; then
    mkdir -p "$disk$python"
    mount --bind -o ro "$python" "$disk$python"
fi
for shared in "$(stat -c %m "$packages")" "$(stat -c %m "$disk")" /; do
    mount -o remount,bind,ro "$shared"
done
mount --rbind "$disk/tmp" /tmp
mount -o remount,bind,rw /tmp
cd /

"$(command -v sshd)" -f ~/.ssh/sshd_config -E /tmp/sshd.log
echo ready
# Reaps orphans meanwhile. When the tests end, however they end, the pipe closes and the host ends with this shell.
read -r _
