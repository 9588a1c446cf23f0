"""Models that end in a softmax or a sigmoid, beside scikit-learn."""

import numpy as np
import pytest
import torch
from sklearn import metrics

RNG = np.random.default_rng(0)
COUNT = 70
WHOLE = "--size", 4, "--stretch"
EVALUATE = "eval", "images", "t.csv", "--model", "m.pt", *WHOLE


def save_set(feed, header, labels):
    for number in range(COUNT):
        feed.save(f"{number}.png", np.full((4, 4, 3), RNG.integers(256, size=3), "u1"))
    rows = (",".join(map(str, [f"{number}.png", *np.ravel(label)])) for number, label in enumerate(labels))
    feed.write("t.csv", [header, *rows])


def save_model(feed, outputs, last):
    """Returns what it gives for the set."""
    torch.manual_seed(0)
    layers = torch.nn.AvgPool2d(4), torch.nn.Flatten(), torch.nn.Linear(3, outputs), last
    net = torch.nn.Sequential(*layers).eval()
    torch.jit.script(net).save(feed.folder / "m.pt")
    listed = feed.write("list.txt", (f"{number}.png" for number in range(COUNT)))
    with torch.no_grad():
        return net(torch.from_numpy(feed.dump("images", listed, *WHOLE)["images"]))


@pytest.mark.parametrize("last", [torch.nn.Softmax(1), torch.nn.LogSoftmax(1)], ids=str)
def test_rows_that_sum_to_1_are_probabilities(feed, last):
    labels = RNG.integers(3, size=COUNT)
    save_set(feed, "path,label", labels)
    outputs = save_model(feed, 3, last)
    chances = (outputs if isinstance(last, torch.nn.Softmax) else outputs.exp()).numpy()
    report = feed.json(*EVALUATE, "--predictions", "p.csv")
    assert report["top1"] == pytest.approx(metrics.accuracy_score(labels, chances.argmax(1)))
    assert report["loss"] == pytest.approx(metrics.log_loss(labels, chances), abs=1e-5)
    assert report["auroc"] == pytest.approx(metrics.roc_auc_score(labels, chances, multi_class="ovr"))
    saved = np.loadtxt(feed.folder / "p.csv", delimiter=",", skiprows=1)
    assert np.allclose(saved[:, 3], chances.max(1), atol=1e-5)


@pytest.mark.parametrize("batch_size", [1, COUNT])
def test_one_output_from_0_to_1_needs_the_setting(feed, batch_size):
    labels = RNG.integers(2, size=COUNT)
    save_set(feed, "path,label", labels)
    outputs = save_model(feed, 1, torch.nn.Sigmoid())[:, 0]
    evaluate = *EVALUATE, "--batch-size", batch_size
    feed.refuses(*evaluate, naming=["--outputs", "probabilities"])
    for kind, chances in ("probabilities", outputs.numpy()), ("logits", outputs.sigmoid().numpy()):
        report = feed.json(*evaluate, "--outputs", kind)
        assert report["top1"] == pytest.approx(metrics.accuracy_score(labels, chances > 0.5))
        assert report["loss"] == pytest.approx(metrics.log_loss(labels, chances), abs=1e-5)


@pytest.mark.parametrize("batch_size", [1, COUNT])
def test_one_logit_needs_none(feed, batch_size):
    labels = RNG.integers(2, size=COUNT)
    save_set(feed, "path,label", labels)
    chances = save_model(feed, 1, torch.nn.Identity())[:, 0].sigmoid().numpy()
    report = feed.json(*EVALUATE, "--batch-size", batch_size)
    assert report["loss"] == pytest.approx(metrics.log_loss(labels, chances), abs=1e-5)
    feed.refuses(*EVALUATE, "--outputs", "probabilities", naming=["from 0 to 1"])


def test_a_sigmoid_for_each_class_is_not_taken_for_logits(feed):
    save_set(feed, "path,label", RNG.integers(3, size=COUNT))
    save_model(feed, 3, torch.nn.Sigmoid())
    feed.refuses(*EVALUATE, naming=["--outputs"])


def test_sigmoids_of_several_labels_need_the_setting(feed):
    flags = RNG.integers(2, size=(COUNT, 3))
    save_set(feed, "path,a,b,c", flags)
    chances = save_model(feed, 3, torch.nn.Sigmoid()).numpy()
    evaluate = *EVALUATE, "--targets", "multi-label"
    feed.refuses(*evaluate, naming=["--outputs"])
    report = feed.json(*evaluate, "--outputs", "probabilities")
    assert report["map"] == pytest.approx(metrics.average_precision_score(flags, chances))
    assert report["loss"] == pytest.approx(metrics.log_loss(flags.ravel(), chances.ravel()), abs=1e-5)


def test_a_mask_of_sigmoids_needs_the_setting(feed):
    masks = RNG.integers(2, size=(3, 8, 8), dtype="u1")
    for number, ids in enumerate(masks):
        feed.save(f"images/{number}.png", RNG.integers(256, size=(8, 8, 3), dtype="u1"))
        feed.save(f"masks/{number}.png", ids)
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Conv2d(3, 1, 1), torch.nn.Sigmoid()).eval()
    torch.jit.script(net).save(feed.folder / "m.pt")
    arguments = "images", "images", "--masks", "masks", "--size", 8
    predicted = (net(torch.from_numpy(feed.dump(*arguments)["images"])) > 0.5).numpy()
    feed.refuses("eval", *arguments, "--model", "m.pt", naming=["--outputs"])
    report = feed.json("eval", *arguments, "--model", "m.pt", "--outputs", "probabilities")
    expected = metrics.jaccard_score(masks.ravel(), predicted.ravel(), average="macro")
    assert report["miou"] == pytest.approx(expected)
