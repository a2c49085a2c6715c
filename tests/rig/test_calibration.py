"""Calibration files of every layout give the same cameras, or a refusal that names the cause."""

import gzip
import io
import json
import pickle
import re
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import Calibration, Lens, load_calibration, opencv_yaml
from edge_avloc.rig.settings import Camera, Rig
from tests.support import ROOT

SIZE = (1280, 720)
K1 = np.array([[700.0, 0, 650], [0, 702, 355], [0, 0, 1]])
K2 = np.array([[705.0, 0, 632], [0, 706, 368], [0, 0, 1]])
D1, D2 = np.array([-0.17, 0.03, 0.001, -0.002, 0]), np.array([-0.16, 0.02, -0.001, 0.001, 0])
TURN = np.array([0.01, -0.02, 0.005])
TRUE = Calibration(Lens(K1, D1), Lens(K2, D2), cv2.Rodrigues(TURN)[0], np.array([-0.08, 0.001, -0.002]), SIZE)
ARRAYS = {"K1": K1, "D1": D1, "K2": K2, "D2": D2, "R": TRUE.rotation, "T": TRUE.translation_m}


def load(folder, *contents, **keys):
    names = [f"file{index}" for index in range(len(contents))]
    for name, content in zip(names, contents):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_calibration(Rig(folder / "rig.toml", Camera(calibration=names, **keys)))


def storage(suffix, **arrays):
    file = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, array in arrays.items():
        file.write(key, np.atleast_2d(array))
    return file.releaseAndGetString()


def npz(**changes):
    np.savez_compressed(file := io.BytesIO(), **ARRAYS | changes)
    return file.getvalue()


def ros(translation=TRUE.translation_m):
    r1, r2, p1, p2, *_ = cv2.stereoRectify(K1, D1, K2, D2, SIZE, TRUE.rotation, translation)
    names = ("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix")
    return [
        yaml.dump(
            {"image_width": SIZE[0], "image_height": SIZE[1], "distortion_model": "plumb_bob"}
            | {n: {"rows": len(a), "cols": a.shape[1], "data": a.ravel().tolist()} for n, a in zip(names, arrays)}
        )
        for arrays in ((K1, D1[None], r1, p1), (K2, D2[None], r2, p2))
    ]


def dumped(text, names="k d r p", frame="camera"):
    """A ROS file as `ros2 topic echo` prints its message, twice."""
    file = yaml.safe_load(text)
    keys = ("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix")
    message = {"header": {"stamp": {"sec": 7}, "frame_id": frame}, "width": SIZE[0], "height": SIZE[1]}
    message |= {name: file[key]["data"] for name, key in zip(names.split(), keys)}
    return 2 * (yaml.dump(message | {"distortion_model": "plumb_bob", "roi": {"width": 0, "height": 0}}) + "---\n")


def ost(text, name):
    file = yaml.safe_load(text)
    lines = ["# oST version 5.0 parameters", "", "[image]", "", "width", SIZE[0], "", "height", SIZE[1], f"[{name}]"]
    for key in ("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix"):
        heading = "camera matrix" if key == "camera_matrix" else key.partition("_")[0]
        rows = np.reshape(file[key]["data"], (file[key]["rows"], -1))
        lines += ["", heading, *(" ".join(map(str, row)) for row in rows)]
    return "".join(f"{line}\n" for line in lines)


def offset_in_left_file(sign):
    left, right = map(yaml.safe_load, ros())
    left["projection_matrix"]["data"][3] = sign * abs(right["projection_matrix"]["data"][3])
    right["projection_matrix"]["data"][3] = 0
    return [yaml.dump(left), yaml.dump(right)]


COLOUR_K = np.array([[1500.0, 0, 965], [0, 1500, 535], [0, 0, 1]])


def depthai(through_colour=False):
    """An OAK's cameras: 0 is the colour one, 1 the left and 2 the right."""
    right, colour = np.eye(4), np.eye(4)
    right[:3] = np.c_[TRUE.rotation, TRUE.translation_m]
    colour[:3] = np.c_[cv2.Rodrigues(np.array([0.02, 0.01, 0]))[0], [-0.04, 0, 0]]
    from_left, links = {0: colour, 1: np.eye(4), 2: right}, {1: 0, 0: 2} if through_colour else {1: 2, 2: 0}

    def camera(socket, matrix, terms, size):
        link = {"toCameraSocket": links.get(socket, -1), "rotationMatrix": [], "translation": dict.fromkeys("xyz", 0)}
        if socket in links:
            pose = from_left[links[socket]] @ np.linalg.inv(from_left[socket])
            link |= {"rotationMatrix": pose[:3, :3].tolist(), "translation": dict(zip("xyz", 100 * pose[:3, 3]))}
        lens = {"cameraType": 0, "intrinsicMatrix": matrix.tolist(), "distortionCoeff": [*terms, *[0] * 9]}
        return [socket, lens | {"width": size[0], "height": size[1], "extrinsics": link}]

    cameras = [camera(2, K2, D2, SIZE), camera(0, COLOUR_K, D1, (1920, 1080)), camera(1, K1, D1, SIZE)]
    pair = {"leftCameraSocket": 1, "rightCameraSocket": 2}
    return json.dumps({"boardName": "OAK-D", "cameraData": cameras, "stereoRectificationData": pair}, indent=4)


def kalibr(model="radtan"):
    common = {"camera_model": "pinhole", "distortion_model": model, "resolution": list(SIZE)}  # dumped as an alias
    first, second = (
        common | {"intrinsics": k[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(), "distortion_coeffs": d[:4].tolist()}
        for k, d in ((K1, D1), (K2, D2))
    )
    pose = [*np.c_[TRUE.rotation, TRUE.translation_m].tolist(), [0, 0, 0, 1]]
    return yaml.dump({"cam0": first, "cam1": second | {"T_cn_cnm1": pose}})


def zed():
    text = "[STEREO]\nBaseline=80\nTY=1\nTZ=-2\nRX_HD={}\nCV_HD={}\nRZ_HD={}\n".format(*TURN)
    for side, k, d in (("LEFT", K1, D1), ("RIGHT", K2, D2)):
        text += f"[{side}_CAM_HD]\nfx={k[0, 0]}\nfy={k[1, 1]}\ncx={k[0, 2]}\ncy={k[1, 2]}\n"
        text += "k1={}\nk2={}\np1={}\np2={}\nk3={}\n".format(*d)
    return text


def pixels(calibration):
    """Where both cameras see some points. Calibrations that agree on this are the same."""
    points = np.random.default_rng(0).uniform((-0.8, -0.4, 1), (0.8, 0.4, 3), (30, 3))
    poses = (np.eye(3), np.zeros(3)), (calibration.rotation, calibration.translation_m)
    lenses = calibration.first, calibration.second
    return np.array([cv2.projectPoints(points, *p, lens.matrix, lens.distortion)[0] for p, lens in zip(poses, lenses)])


INTRINSICS, EXTRINSICS = storage(".yml", M1=K1, D1=D1, M2=K2, D2=D2), storage(".yml", R=TURN, T=TRUE.translation_m)
LAYOUTS = {
    "own": [opencv_yaml(TRUE)],
    "two files": [INTRINSICS, EXTRINSICS],
    "xml in millimetres": [storage(".xml", **ARRAYS | {"T": TRUE.translation_m * 1000})],
    "json": [storage(".json", **ARRAYS)],
    "other names": [storage(".yml", mtx_left=K1, dist_left=D1, cameraMatrixR=K2, distR=D2), EXTRINSICS],
    "ros": ros(),
    "ros, right first": ros()[::-1],
    "ros 2 dumps": [dumped(file, frame="left_optical") for file in ros()[::-1]],
    "ros 1 dumps": [dumped(file, "K D R P") for file in ros()],
    "ost.txt": [ost(ros()[0], "narrow_stereo/left") + ost(ros()[1], "narrow_stereo/right")],
    "ost, split": [ost(file, "camera") for file in ros()],
    "offset in the left file": offset_in_left_file(+1),
    "depthai's dumps, right first": [
        dumped(file, frame=f"oak_{side}_camera") for file, side in zip(offset_in_left_file(-1)[::-1], ("right", "left"))
    ],
    "depthai": [depthai()],
    "depthai, linked through its colour camera": [depthai(through_colour=True)],
    "kalibr": [kalibr()],
    "zed": [zed()],
    "zed with decimal commas": [zed().replace(".", ",")],
    "npz": [npz(notes=np.array({"a": 1}), map=np.zeros((720, 1280)))],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_cameras(tmp_path, layout):
    assert np.allclose(pixels(load(tmp_path, *LAYOUTS[layout]).fitted_to(SIZE)), pixels(TRUE), atol=1e-6)


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"npz"}))
@pytest.mark.parametrize("ending", [" \r\n", "\r"])
def test_files_from_other_editors(tmp_path, layout, ending):
    saved = ["\ufeff" + ("\n" + text).replace("\n", ending).replace(": ", ":\xa0") for text in LAYOUTS[layout]]
    assert np.allclose(pixels(load(tmp_path, *saved).fitted_to(SIZE)), pixels(TRUE), atol=1e-6)


ONE_CAMERA = {name: files for name, files in LAYOUTS.items() if "cameraData" not in str(files)} | {
    "own, of one camera": [opencv_yaml(Calibration.single(TRUE.first, SIZE))],
    "one opencv camera": [storage(".xml", camera_matrix=K1, distortion_coefficients=D1)],
    "one ros file": ros()[:1],
    "one dump": [dumped(ros()[0])],
    "one camera's ost.txt": [ost(ros()[0], "narrow_stereo")],
    "one kalibr camera": [kalibr().partition("cam1")[0]],
}


@pytest.mark.parametrize("layout", ONE_CAMERA)
@pytest.mark.parametrize("kind", ["single", "depth"])
def test_one_camera_takes_the_first_lens_of_any_layout(tmp_path, layout, kind):
    found = load(tmp_path, *ONE_CAMERA[layout], kind=kind).fitted_to(SIZE)
    (lens,) = found.lenses
    assert np.allclose(lens.matrix, K1) and np.allclose(lens.distortion[:4], D1[:4]) and found.baseline_m == 0


@pytest.mark.parametrize("size", [(640, 480), (1920, 1080), (480, 640)])
def test_a_field_of_view_spans_the_width_of_any_picture(tmp_path, size):
    found = load_calibration(Rig(tmp_path / "rig.toml", Camera(kind="single", fov_deg=90))).fitted_to(size)
    (left, right, low), (width, height) = found.project(np.array([[-1.0, 0, 1], [1, 0, 1], [0, 0.5, 1]]))[0], size
    assert (left[0], right[0], low[1]) == pytest.approx((-0.5, width - 0.5, (height - 1) / 2 + width / 4))


def test_an_oak_as_a_depth_camera_is_its_colour_camera(tmp_path):
    found = load(tmp_path, depthai(), kind="depth")
    assert np.allclose(found.first.matrix, COLOUR_K) and found.size == (1920, 1080)


def test_a_driver_may_hand_over_the_calibration(tmp_path):
    stereo, single = (Rig(tmp_path / "rig.toml", Camera(kind=kind)) for kind in ("stereo", "single"))
    left, right = (next(yaml.safe_load_all(dumped(file))) for file in ros())
    assert np.allclose(pixels(load_calibration(stereo, [left | {"k": K1}, right])), pixels(TRUE), atol=1e-6)
    assert not load_calibration(single, [left | {"d": []}]).first.distortion.any()
    with pytest.raises(InputError, match=r"that was given.*uncalibrated"):
        load_calibration(single, [left | {"k": np.zeros(9)}])
    with pytest.raises(InputError, match=r"no `calibration`.*fov_deg"):
        load_calibration(single)


def test_cameras_on_their_sides_have_a_vertical_baseline(tmp_path):
    assert load(tmp_path, npz(T=[0, -0.08, 0]), rotation_deg=90).baseline_m == pytest.approx(0.08)
    with pytest.raises(InputError, match="once the pictures are turned"):
        load(tmp_path, npz(), rotation_deg=270)


def test_a_zed_file_may_lack_distortion_terms(tmp_path):
    bare = "".join(line for line in zed().splitlines(True) if line[:2] not in ("k1", "k2", "k3", "p1", "p2"))
    terms = load(tmp_path, bare).fitted_to(SIZE).first.distortion
    assert not terms.any() and terms.dtype == float  # OpenCV 4.10 takes no integers


def test_the_first_camera_may_sit_on_the_right(tmp_path):
    assert np.allclose(load(tmp_path, *ros(-TRUE.translation_m)).translation_m, -TRUE.translation_m)


def test_fisheye_is_told_by_name_or_by_shape(tmp_path):
    assert load(tmp_path, kalibr("equidistant")).first.fisheye
    by_shape = load(tmp_path, npz(D1=D1[:4, None], D2=D2[:4, None]))
    assert by_shape.first.fisheye and load(tmp_path, opencv_yaml(by_shape)).first.fisheye
    assert not load(tmp_path, npz(D1=D1[:4, None], D2=D2[:4, None], distortion_model="radtan")).first.fisheye


@pytest.mark.parametrize("stored", [SIZE, None])
@pytest.mark.parametrize("size", [(640, 360), (1920, 1080)])
def test_a_scaled_stream(stored, size):
    expected = (pixels(TRUE) + 0.5) * size[0] / SIZE[0] - 0.5
    assert np.allclose(pixels(replace(TRUE, size=stored).fitted_to(size)), expected)


@pytest.mark.parametrize(
    ("layout", "size", "phrase"),
    [
        ("own", (640, 480), "aspect ratio"),
        ("npz", (640, 480), "image_width"),
        ("npz", (1280, 960), "image_width"),
        ("npz", (1600, 900), "image_width"),  # a scaled stream, or a lens off centre
        ("zed", (640, 360), "1280x720"),
    ],
)
def test_pictures_that_do_not_fit(tmp_path, layout, size, phrase):
    with pytest.raises(InputError, match=f"file0.*{phrase}"):
        load(tmp_path, *LAYOUTS[layout]).fitted_to(size)


def test_baseline_m_settles_the_unit(tmp_path):
    centimetres = npz(T=TRUE.translation_m * 100)
    assert np.allclose(load(tmp_path, centimetres, baseline_m=TRUE.baseline_m).translation_m, TRUE.translation_m)
    with pytest.raises(InputError, match="in metres"):
        load(tmp_path, centimetres, baseline_m=80)


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("K1.npy", content)
    return file.getvalue()


def header_of_a_huge_array():
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


LAUGHS = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
REFUSALS = {
    "centimetres": ([npz(T=TRUE.translation_m * 100)], "baseline_m"),
    "no baseline": ([npz(T=np.zeros(3))], "baseline of zero"),
    "vertical": ([npz(T=[0.001, -0.08, 0])], "vertical"),
    "vertical ros": (ros(np.array([0.001, -0.08, 0])), "vertical"),
    "back to back": ([npz(R=[0, 3.0, 0])], "degrees apart"),
    "nan": ([npz(K1=K1 * np.nan)], "NaN.*K1"),
    "singular": ([npz(K2=np.diag([0, 0, 1]))], "impossible camera matrix"),
    "transposed": ([npz(K1=K1.T)], "stereoParametersToOpenCV.*R is transposed too"),
    "mat file": ([b"MATLAB 5.0 MAT-file, Platform: GLNXA64\xff\x00"], "MATLAB's.*stereoParametersToOpenCV"),
    "matlab's json": (['{"CameraParameters1": {"RadialDistortion": [0.1, 0]}}'], "MATLAB's"),
    "orb-slam": (["%YAML:1.0\nCamera.fx: 435.2\nLEFT.K: !!opencv-matrix\n  rows: 3\n  data:[1, 2\n"], "ORB-SLAM"),
    "euroc": (["T_BS:\n  rows: 4\nintrinsics: [458, 457, 367, 248]"], "EuRoC"),
    "kitti": (["P0: 718 0 607 0 0 718 185 0 0 0 1 0"], "KITTI"),
    "archive": ([gzip.compress(b"ost.txt")], "compressed.*ost.txt"),
    "one ost camera": ([ost(ros()[0], "narrow_stereo")], 'single camera.*kind = "single"'),
    "depthai in a circle": ([depthai().replace('"toCameraSocket": 0', '"toCameraSocket": 1')], "circle"),
    "no rotation": ([npz(R=np.ones((3, 3)))], "not a rotation"),
    "mirror": ([npz(R=np.diag([1, 1, -1]))], "not a rotation"),
    "wild distortion": ([npz(D1=D1 * 1000)], "distortion"),
    "six terms": ([npz(D1=np.zeros(6))], "6 distortion terms"),
    "four terms": ([npz(D1=D1[:4])], "distortion_model"),
    "mixed models": ([npz(D1=D1[:4, None])], "only one camera"),
    "size of both pictures": ([npz(image_size=[2560, 720])], "one camera's picture"),
    "other model": ([kalibr("fov")], "fov"),
    "intrinsics alone": ([INTRINSICS], "no R.*two files"),
    "extrinsics alone": ([EXTRINSICS], "no K1.*two files"),
    "one ros file": (ros()[:1], "single camera"),
    "one ros file twice": (ros()[:1] * 2, "single camera"),
    "one opencv camera": ([storage(".xml", camera_matrix=K1, distortion_coefficients=D1)], "single camera"),
    "one kalibr camera": ([kalibr().partition("cam1")[0]], "single camera"),
    "half a zed": ([zed().partition("[RIGHT")[0]], "RIGHT_CAM_HD"),
    "three files": ([INTRINSICS] * 3, "3 calibration files"),
    "prose": (["Dear diary"], "no calibration"),
    "key twice": ([opencv_yaml(TRUE) + "T: [1, 2, 3]"], "twice"),
    "utf-16": ([opencv_yaml(TRUE).encode("utf-16")], "UTF-8"),
    "too large": (["#" * 1_000_001], "1 MB"),
    "alias bomb": ([LAUGHS + "K1: *a30"], "K1"),
    "alias loop": (["K1: &a [*a]"], "recursive"),
    "deep yaml": (["K1: " + "[" * 400_000], "nest"),
    "endless ini": (["[STEREO]\n" + "a\n" * 400_000], "1000 lines"),
    "tab": (["cam0:\n\tintrinsics: 1"], r"line 2, '\\tintrinsics"),
    "deep xml": (["<a>" * 100_000 + "</a>" * 100_000], "no calibration"),
    "xml entities": (['<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'], "DOCTYPE"),
    "zip bomb": ([zipped(bytes(20_000_000))], "no calibration"),
    "huge array": ([zipped(header_of_a_huge_array())], "npz"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_refusals_name_the_cause(tmp_path, case):
    contents, phrase = REFUSALS[case]
    with pytest.raises(InputError, match=phrase) as refusal:
        load(tmp_path, *contents)
    assert str(tmp_path) in str(refusal.value) and "\n" not in str(refusal.value)


def test_no_file_runs_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    tagged = f"K1: !!python/object/apply:builtins.open ['{tmp_path}/ran', w]"
    for content in (tagged, pickle.dumps(Trap()), npz(K1=np.array(Trap()))):
        with pytest.raises(InputError):
            load(tmp_path, content)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_damaged_file_is_refused_or_can_be_rectified(tmp_path, layout):
    rng = np.random.default_rng(1)
    first, *rest = LAYOUTS[layout]
    whole = first if isinstance(first, bytes) else first.encode()
    for _ in range(40):
        at = rng.integers(len(whole))
        damaged = (
            whole[:at]
            + bytes(rng.choice(list(b"09e-.,:[]{}<\n \0"), 1).tolist())
            + whole[at + rng.choice([1, 9, 9999]) :]
        )
        try:
            found = load(tmp_path, damaged, *rest).fitted_to(SIZE)
        except InputError:
            continue
        lenses = found.first.matrix, found.first.distortion, found.second.matrix, found.second.distortion
        assert np.isfinite(cv2.stereoRectify(*lenses, SIZE, found.rotation, found.translation_m)[3]).all()


@pytest.mark.parametrize(
    ("pattern", "size", "expected"),
    [
        ("ros/wide/*", (1920, 1080), 0.2421),
        ("ros/swapped/*", (640, 480), "0.6044"),
        ("opencv_yml/hexapod/*", (640, 480), "7.138"),
        ("opencv_yml/elp/*", (1280, 720), "2.457"),
        ("opencv_xml/*", (640, 480), 0.0649),
        ("kalibr/radtan.yaml", (640, 480), 0.0500),
        ("kalibr/equidistant.yaml", (640, 480), 0.0796),
        ("zed/SN0001.conf", (672, 376), 0.12),
        ("zed/SN0002.conf", (2208, 1242), 0.12),
        ("npz/pinhole.npz", (640, 480), 0.1013),
        ("npz/fisheye.npz", (640, 480), 0.1013),
        ("../chessboards/stereodepth/*.yml", (640, 480), 0.0604),
    ],
)
def test_real_files(shared, tmp_path, pattern, size, expected):
    contents = [path.read_bytes() for path in sorted((shared / "data/calibrations").glob(pattern))]
    if isinstance(expected, str):
        with pytest.raises(InputError, match=f"{expected}.*baseline_m"):
            load(tmp_path, *contents)
        found = load(tmp_path, *contents, baseline_m=0.06).fitted_to(size)
    else:
        found = load(tmp_path, *contents).fitted_to(size)
        assert found.baseline_m == pytest.approx(expected, abs=1e-4)
    assert found.off_centre(size) < 0.06
    assert found.first.fisheye == ("fisheye" in pattern or "equidistant" in pattern)
    assert (found.translation_m[0] > 0) == ("swapped" in pattern)


def test_the_example_in_the_docs_loads(tmp_path):
    example = re.search(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/calibration.md").read_text())[1]
    assert load(tmp_path, example).baseline_m == pytest.approx(0.06)
