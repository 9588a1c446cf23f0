import numpy as np
import torch
from sklearn.datasets import dump_svmlight_file, load_svmlight_file


def assert_same_matrix(feed, path):
    matrix, labels = load_svmlight_file(str(path), dtype=np.float32, zero_based=False)
    ours = feed.dump("libsvm", path)
    for name, expected in [("offsets", matrix.indptr), ("columns", matrix.indices), ("values", matrix.data)]:
        assert np.array_equal(ours[f"features.{name}"], expected)
    assert np.array_equal(ours["labels"], labels.astype("f4"))
    return matrix, labels


def test_heart_scale_gives_scikit_learns_matrix_and_validates(feed, data):
    matrix, labels = assert_same_matrix(feed, data / "text/heart_scale")
    torch.manual_seed(0)
    model = torch.nn.Linear(13, 1)
    torch.jit.script(model).save(feed.folder / "model.pt")
    correct = (model(torch.tensor(matrix.toarray()))[:, 0] > 0).numpy() == (labels > 0)
    assert (
        feed.json("eval", "libsvm", data / "text/heart_scale", "--model", "model.pt")["top1"]
        == correct.mean()
    )


def test_numbers_of_every_length_round_as_in_scikit_learn(feed):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 30)) * 10.0 ** rng.integers(-12, 20, (4000, 30))
    values = np.vstack([values[i::8].round(i) for i in range(8)] + [values]) * (rng.random((8000, 30)) < 0.5)
    path = feed.folder / "rows"
    dump_svmlight_file(
        values, rng.normal(size=8000), str(path), zero_based=False, comment="made", query_id=np.arange(8000)
    )
    assert_same_matrix(feed, path)
