#!/bin/sh
# Removes what install.sh made: sudo systemd/uninstall.sh
set -eu
units=/etc/systemd/system

if [ "$(id -u)" != 0 ]; then
    echo "Removing a service needs root. Run: sudo $0" >&2
    exit 2
fi

if [ -e $units/edge-avloc.service ]; then
    systemctl disable --quiet --now edge-avloc
fi
rm -f $units/edge-avloc.service $units/edge-avloc.service.d/jetson.conf
if [ "$(readlink /usr/local/bin/edge-avloc)" = /opt/edge-avloc/venv/bin/edge-avloc ]; then
    rm /usr/local/bin/edge-avloc
fi
rm -rf /opt/edge-avloc/venv /opt/edge-avloc/models /var/cache/edge-avloc
rmdir /opt/edge-avloc $units/edge-avloc.service.d 2>/dev/null || true  # unless you keep files of your own there
systemctl daemon-reload
if id edge-avloc >/dev/null 2>&1; then
    userdel edge-avloc
fi
if getent group edge-avloc >/dev/null; then
    groupdel edge-avloc
fi
echo "Removed. Your rig and calibration are still in /etc/edge-avloc."
