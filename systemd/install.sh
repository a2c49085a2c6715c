#!/bin/sh
# Installs this checkout as a service: sudo systemd/install.sh
# Run it again to update. With EDGE_AVLOC_MODELS set, the models are copied from that folder instead of downloaded.
set -eu
umask 022
here=$(cd "$(dirname "$0")" && pwd)
prefix=/opt/edge-avloc
cache=/var/cache/edge-avloc
units=/etc/systemd/system

if [ "$(id -u)" != 0 ]; then
    echo "Installing a service needs root. Run: sudo $0" >&2
    exit 2
fi

echo "System packages"
packages="gcc python3-dev python3-venv portaudio19-dev"
for package in $packages; do
    if ! dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q "ok installed"; then
        apt-get update -qq
        # shellcheck disable=SC2086
        DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $packages
        break
    fi
done

echo "The user edge-avloc"
id edge-avloc >/dev/null 2>&1 || useradd --system --user-group --home-dir $cache --shell /usr/sbin/nologin edge-avloc
install -d $prefix/models /etc/edge-avloc
install -d -o edge-avloc -g edge-avloc $cache

echo "The program, in $prefix"
/usr/bin/python3 -m venv $prefix/venv  # the system's Python: the sandbox hides any in a home folder
$prefix/venv/bin/pip install --quiet "$(dirname "$here")[live]"
ln -sf $prefix/venv/bin/edge-avloc /usr/local/bin/edge-avloc

echo "The models"
if [ -n "${EDGE_AVLOC_MODELS:-}" ] && [ "$(realpath "$EDGE_AVLOC_MODELS")" != $prefix/models ]; then
    install -m 644 "$EDGE_AVLOC_MODELS"/*.onnx $prefix/models
fi
export EDGE_AVLOC_MODELS=$prefix/models
if ! $prefix/venv/bin/edge-avloc models; then
    echo "Not installed yet. Run this again once online, or: sudo EDGE_AVLOC_MODELS=FOLDER $0" >&2
    exit 1
fi
chmod 644 $prefix/models/*.onnx
# Python runs this line at each start, so every user's commands find the service's models.
packages_folder=$($prefix/venv/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
echo "import os; os.environ.setdefault('EDGE_AVLOC_MODELS', '$prefix/models')" >"$packages_folder/edge_avloc_models.pth"

echo "The compiled kernels (a few minutes on a small board)"
rm -rf $cache/numba  # the last version's
as_service() {
    (cd / && runuser -u edge-avloc -- env NUMBA_CACHE_DIR=$cache/numba "$@" >/dev/null)
}
for module in runtime.warm_up voices.algebra; do  # for any head: a run compiles only what its own rig needs
    as_service $prefix/venv/bin/python -c "from edge_avloc.$module import load_kernels; load_kernels()"
done
as_service $prefix/venv/bin/edge-avloc demo --fast

echo "The unit"
install -m 644 "$here/edge-avloc.service" $units
if [ -e /etc/nv_tegra_release ]; then
    install -D -m 644 "$here/jetson.conf" $units/edge-avloc.service.d/jetson.conf
fi
systemctl daemon-reload
systemctl enable --quiet edge-avloc

if [ -e /etc/edge-avloc/rig.toml ]; then
    systemctl restart edge-avloc
    echo "Running. See it with: edge-avloc listen"
else
    echo "Installed. The service needs /etc/edge-avloc/rig.toml: docs/guide.md shows how to make it."
fi
echo "To let your user calibrate, view and record: sudo usermod -aG edge-avloc,audio,video ${SUDO_USER:-USER}"
