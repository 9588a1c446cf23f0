"""COCO's JSON as tools write it, and boxes that cannot be right, beside torchvision's box operations."""

import json

import numpy as np
import pytest
import torch
from torchvision import ops

BOX = [10, 6, 20, 12]
CORNERS = ops.box_convert(torch.tensor(BOX), "xywh", "xyxy").tolist()
READ = "images", "images", "--boxes", "coco.json", "--size", "48x40"


def write_coco(feed, box=(), image=(), **sections):
    """Two images with a box each. `box` and `image` change the second, and `None` removes a field."""

    def changed(fields, changes):
        return {name: value for name, value in (fields | dict(changes)).items() if value is not None}

    images, boxes = [], []
    for number, name in enumerate(["first.png", "second.png"], 1):
        feed.save(f"images/{name}", np.zeros((40, 48, 3), "u1"))
        images.append({"id": number, "file_name": name, "width": 48, "height": 40})
        boxes.append({"image_id": number, "category_id": 3, "bbox": BOX, "iscrowd": 0})
    coco = {
        "images": [images[0], changed(images[1], image)],
        "annotations": [boxes[0], changed(boxes[1], box)],
        "categories": [{"id": 3, "name": "car"}],
    }
    feed.write("coco.json", [json.dumps(coco | sections)])


FORMS = {
    "floats": {"box": {"image_id": 2.0, "category_id": 3.0}, "image": {"width": 48.0, "height": 40.0}},
    "texts": {"box": {"image_id": "2", "category_id": "3", "bbox": list(map(str, BOX)), "iscrowd": "0"}},
    "a name as id": {"box": {"image_id": "second"}, "image": {"id": "second"}},
    "only a URL": {"image": {"file_name": None, "coco_url": "http://host.invalid/images/second.png"}},
    "an empty box": {"box": {"bbox": [], "segmentation": [[10, 9, 15, 6, 20, 12], [25, 18, 30, 12, 22, 9]]}},
    "no box": {"box": {"bbox": None, "segmentation": [[10, 6, 30, 6, 30, 18]]}},
    "no angle": {"box": {"attributes": {"occluded": False, "rotation": 0.0}}},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_spelling_gives_the_same_box(feed, form):
    write_coco(feed, **FORMS[form])
    found = feed.dump(*READ)
    assert found["boxes.values"].tolist() == [CORNERS] * 2 and found["boxes.labels"].tolist() == [3, 3]


@pytest.mark.parametrize("crowd", [1, 1.0, "1", True])
def test_crowds_are_left_out(feed, crowd):
    write_coco(feed, {"iscrowd": crowd})
    assert feed.dump(*READ)["boxes.offsets"].tolist() == [0, 1, 1]


def test_a_test_set_has_no_annotations(feed):
    write_coco(feed, annotations=None)
    assert feed.dump(*READ)["boxes.offsets"].tolist() == [0, 0, 0]


@pytest.mark.parametrize("degrees", [30.0, 90, 200.5])
def test_a_box_that_cvat_turned_gives_the_upright_one_around_it(feed, degrees):
    write_coco(feed, {"attributes": {"rotation": degrees}})
    turned = torch.cat(
        [ops.box_convert(torch.tensor(BOX).float(), "xywh", "cxcywh"), torch.tensor([degrees])]
    )
    points = ops.box_convert(turned, "cxcywhr", "xyxyxyxy").view(4, 2)
    assert np.allclose(feed.dump(*READ)["boxes.values"][1], [*points.amin(0), *points.amax(0)], atol=1e-3)


FAULTS = {
    "outside": {"bbox": [100, 60, 20, 12]},
    "category": {"category_id": 4},
    "no left, top, width and height": {"bbox": [*BOX, 0.9]},
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_box_that_cannot_be_right_makes_its_image_a_bad_sample(feed, words):
    write_coco(feed, FAULTS[words])
    feed.refuses("dump", *READ, naming=["second.png", words])
    found = feed.dump(*READ, "--skip-errors")
    assert found["ids"].tolist() == [0] and found["boxes.values"].tolist() == [CORNERS]


@pytest.mark.parametrize(("width", "is_slight"), [(39, True), (60, False)])
def test_a_box_that_reaches_far_over_the_edge_is_clipped_only_on_request(feed, width, is_slight):
    write_coco(feed, {"bbox": [10, 6, width, 12]})
    if not is_slight:
        feed.refuses("dump", *READ, naming=["second.png", "--clip-boxes"])
    found = feed.dump(*READ, *([] if is_slight else ["--clip-boxes"]))
    expected = ops.clip_boxes_to_image(torch.tensor([10, 6, 10 + width, 18]), (40, 48))
    assert found["boxes.values"][1].tolist() == expected.tolist()


def test_fractions_of_the_image_are_refused(feed):
    write_coco(feed, annotations=[{"image_id": 1, "category_id": 3, "bbox": [0.2, 0.15, 0.4, 0.3]}])
    feed.refuses("dump", *READ, naming=["coco.json", "fractions"])


def test_a_listed_image_that_is_absent_is_a_bad_sample(feed):
    write_coco(feed)
    (feed.folder / "images/second.png").unlink()
    feed.refuses("dump", *READ, naming=["second.png", "--skip-errors"])
    assert feed.dump(*READ, "--skip-errors")["boxes.values"].tolist() == [CORNERS]


def test_evaluation_keeps_the_boxes_at_the_edge(feed):
    write_coco(feed, {"bbox": [0, 0, 2, 2]})
    found = feed.dump("images", "images", "--boxes", "coco.json", "--size", 96)
    # Twice the size, under 8 rows of padding.
    assert found["boxes.values"][1].tolist() == [0, 8, 4, 12]
