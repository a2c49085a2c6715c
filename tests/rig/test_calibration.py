"""Calibration files of every layout give the same cameras, or a refusal that names the cause."""

import io
import pickle
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from edge_avloc.errors import InputError
from edge_avloc.rig.calibration import Calibration, Lens, load_calibration, opencv_yaml
from edge_avloc.rig.settings import Camera, Rig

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
    saved = ["\ufeff" + ("\n" + text).replace("\n", ending) for text in LAYOUTS[layout]]
    assert np.allclose(pixels(load(tmp_path, *saved).fitted_to(SIZE)), pixels(TRUE), atol=1e-6)


ONE_CAMERA = LAYOUTS | {
    "own, of one camera": [opencv_yaml(Calibration.single(TRUE.first, SIZE))],
    "one opencv camera": [storage(".xml", camera_matrix=K1, distortion_coefficients=D1)],
    "one ros file": ros()[:1],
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
    found = load_calibration(Rig(tmp_path / "rig.toml", Camera("single", fov_deg=90))).fitted_to(size)
    (left, right, low), (width, height) = found.project(np.array([[-1.0, 0, 1], [1, 0, 1], [0, 0.5, 1]]))[0], size
    assert (left[0], right[0], low[1]) == pytest.approx((-0.5, width - 0.5, (height - 1) / 2 + width / 4))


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
    "transposed": ([npz(K1=K1.T)], "transpose"),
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
    for _ in range(100):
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
