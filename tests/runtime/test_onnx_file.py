import numpy as np

from edge_avloc.runtime import models
from edge_avloc.runtime.inference import open_session
from edge_avloc.runtime.onnx_file import weights, with_any_size


def test_the_freed_model_is_the_same_at_its_own_size_and_takes_others(shared):
    saved, freed = open_session(models.FACES.path), open_session(with_any_size(models.FACES.path.read_bytes(), 640))
    picture = np.random.default_rng(0).uniform(0, 255, (1, 3, 640, 640)).astype(np.float32)
    for expected, found in zip(saved.run(None, {"input": picture}), freed.run(None, {"input": picture})):
        assert np.allclose(found, expected, atol=1e-4)
    (scores,) = freed.run(["cls_8"], {"input": picture[:, :, :64, :96]})
    assert scores.shape == (1, 8 * 12, 1)


def test_weights_have_their_shapes_and_values(shared):
    tensors = weights(models.SPEECH.path.read_bytes())
    (basis,) = (tensor for name, tensor in tensors.items() if "forward_basis" in name)
    assert basis.shape == (258, 1, 256)
    assert np.allclose(basis[0, 0], np.hanning(257)[:-1], atol=1e-6)  # the transform's first row is its window
