"""Instances, keypoints and COCO's figures, beside pycocotools and torchvision."""

import json
import subprocess

import numpy as np
import pytest
import torch
import torchvision
from conftest import PROGRAM, ROOT
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

WIDTH, HEIGHT, COUNT = 200, 160, 24
CATEGORIES = [1, 4, 9]
POINTS = ["nose", "left_eye", "right_eye"]
FIGURES = "map map50 map75 map_small map_medium map_large mar1 mar10 mar100 mar_small mar_medium mar_large"
ANNOTATIONS = "coco/annotations/instances_val2017.json"
WHOLE = "images", "coco", "--size", f"{WIDTH}x{HEIGHT}"


def annotation(rng, image, number):
    size = rng.uniform(5, rng.choice([30, 150]), 2)
    corner = rng.uniform(0, [WIDTH, HEIGHT] - size)
    polygons = [
        (corner + rng.random((n, 2)) * size).round(2).ravel().tolist() for n in (7, 3)[: number % 2 + 1]
    ]
    runs = coco_masks.merge(coco_masks.frPyObjects(polygons, HEIGHT, WIDTH))
    is_crowd = number % 9 == 0
    points = np.column_stack([corner + rng.random((3, 2)) * size, [2, 1, 0]]) * [[1], [1], [0]]
    return {
        "id": number,
        "image_id": image,
        "category_id": int(rng.choice(CATEGORIES)),
        "bbox": [*corner.round(2), *size.round(2)],
        "area": float(size.prod() * 0.9),
        "iscrowd": int(is_crowd),
        "segmentation": runs | {"counts": runs["counts"].decode()} if number % 3 == 0 else polygons,
        "keypoints": points.round().ravel().tolist(),
    }


@pytest.fixture
def coco(feed):
    """An image's first pixel is its number. Some have no object."""
    rng = np.random.default_rng(0)
    images, annotations = [], []
    for number in range(COUNT):
        pixels = rng.integers(256, size=(HEIGHT, WIDTH, 3), dtype="u1")
        pixels[:8, :8] = number
        feed.save(f"coco/val2017/{number:03}.png", pixels)
        images.append({"id": 500 - number, "file_name": f"{number:03}.png", "width": WIDTH, "height": HEIGHT})
        for _ in range(number % 6 * 2):
            annotations.append(annotation(rng, 500 - number, len(annotations) + 1))
    categories = [{"id": own, "name": f"class {own}", "keypoints": POINTS} for own in CATEGORIES]
    (feed.folder / "coco/annotations").mkdir()
    sections = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    feed.write(ANNOTATIONS, [json.dumps(sections)])
    return COCO(feed.folder / ANNOTATIONS)


def test_masks_are_those_of_pycocotools_and_survive_packing(feed, coco):
    flags = "--instances", "--keypoints", "--keep-crowds"
    found = feed.dump(*WHOLE, *flags)
    objects = coco.dataset["annotations"]
    assert (found["boxes.masks"] == [coco.annToMask(each) for each in objects]).all()
    assert found["boxes.keypoints"].reshape(-1, 9).tolist() == [each["keypoints"] for each in objects]
    assert found["boxes.crowd"].tolist() == [each["iscrowd"] for each in objects]
    assert found["boxes.area"] == pytest.approx([each["area"] for each in objects])
    feed.attempt(
        "pack", "images", "coco", "--split", "val", *flags, "--keep-order", "--out", "shards", told=["shard"]
    )
    packed = feed.dump("images", "shards", *WHOLE[2:])
    assert all((packed[name] == found[name]).all() for name in found)


def test_a_flip_mirrors_masks_and_swaps_left_and_right(feed, coco):
    flags = *WHOLE, "--instances", "--keypoints", "--dtype", "u8"
    plain = feed.dump(*flags)
    drawn = feed.dump(*flags, "--train", "--split", "val", "--stretch", "--batch-size", COUNT)
    flips = 0
    for row, number in enumerate(drawn["ids"]):
        before, after = (
            slice(*each["boxes.offsets"][at : at + 2]) for each, at in [(plain, number), (drawn, row)]
        )
        masks, points = plain["boxes.masks"][before], plain["boxes.keypoints"][before]
        if not (drawn["images"][row] == plain["images"][number]).all():
            flips += 1
            masks, points = masks[..., ::-1], points[:, [0, 2, 1]]
            points[..., 0] = np.where(points[..., 2] > 0, WIDTH - points[..., 0], 0)
        assert (drawn["boxes.masks"][after] == masks).all() and (
            drawn["boxes.keypoints"][after] == points
        ).all()
    assert 0 < flips < COUNT


@pytest.mark.parametrize("recipe", [["--scale-jitter", "0.3,2"], ["--random-crop"], []])
def test_a_boxs_columns_stay_with_it_and_its_frame_maps_it_back(feed, coco, recipe):
    flags = "images", "coco", "--split", "val", "--train", "--size", "96x64", "--batch-size", COUNT, *recipe
    found = feed.dump(*flags, "--instances", "--min-visible", 0.5)
    by_area = {np.float32(each["area"]): each for each in coco.dataset["annotations"]}
    rows = np.repeat(np.arange(COUNT), np.diff(found["boxes.offsets"]))
    for row, box, area, mask in zip(
        rows, found["boxes.values"], found["boxes.area"], found["boxes.masks"], strict=True
    ):
        left, top, right, bottom = found["images.frames"][row]
        own = np.array(by_area[area]["bbox"][2:]) * [(right - left) / WIDTH, (bottom - top) / HEIGHT]
        assert 0.499 < (box[2:] - box[:2]).prod() / own.prod() < 1.001
        ys, xs = mask.nonzero()
        assert all((xs > box[0] - 3) & (xs < box[2] + 3) & (ys > box[1] - 3) & (ys < box[3] + 3))
    assert 0 < len(rows) < len(feed.dump(*flags)["boxes.values"])


class Answers(torch.nn.Module):
    """Looks its answers up by each image's first pixel."""

    def __init__(self, rows):
        super().__init__()
        self.rows = torch.tensor(rows, dtype=torch.float64)

    def forward(self, images):
        return self.rows[images[:, 0, 0, 0].long()]


def expected_figures(coco, results):
    evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return pytest.approx(evaluation.stats, abs=1e-6)


def figures(report):
    return [-1 if report[name] is None else report[name] for name in FIGURES.split()]


@pytest.mark.parametrize("labels", ["ids", "from-0"])
def test_the_twelve_figures_are_those_of_pycocotools(feed, coco, labels):
    """Scores have ties, some images have over 100 detections of a class, and some have none."""
    rng = np.random.default_rng(1)
    rows, results = np.zeros((COUNT, 400, 6)), []
    for number in range(COUNT):
        objects = coco.imgToAnns[500 - number] or coco.imgToAnns[499]
        for place in range([0, 5, 30, 400, 12][number % 5]):
            near = objects[rng.integers(len(objects))]
            box = np.abs(near["bbox"] + rng.normal(0, 0.1, 4) * (near["bbox"][2:] * 2)).round(1)
            category = near["category_id"] if rng.random() < 0.8 else int(rng.choice(CATEGORIES))
            score = rng.integers(1, 20) / 20
            label = category if labels == "ids" else CATEGORIES.index(category)
            rows[number, place] = [*2 * box[:2], *2 * (box[:2] + box[2:]), score, label]
            results.append(
                {"image_id": 500 - number, "category_id": category, "bbox": list(box), "score": score}
            )
    torch.jit.script(Answers(rows)).save(feed.folder / "m.pt")
    flags = "--size", f"{2 * WIDTH}x{2 * HEIGHT}", "--dtype", "u8", "--box-labels", labels, "--model", "m.pt"
    report = feed.json("eval", "images", "coco", *flags, "--predictions", "results.json")
    assert 0.02 < report["map"] < 0.9 and figures(report) == expected_figures(coco, results)
    assert figures(report) == expected_figures(coco, str(feed.folder / "results.json"))


@pytest.fixture
def faster_rcnn(feed):
    torch.manual_seed(0)
    detection = torchvision.models.detection
    model = detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None,
        num_classes=10,
        min_size=64,
        box_detections_per_img=3,
        rpn_score_thresh=0.0,
        box_score_thresh=0.0,
    )
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        model.backbone(torch.randn(16, 3, 64, 64))
    torch.jit.script(model.eval()).save(feed.folder / "m.pt")
    feed.told = ["RCNN always returns"]
    return model


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("flags", [[], ["--size", 90], ["--size", f"{2 * WIDTH}x{HEIGHT}", "--stretch"]])
def test_torchvisions_detector_gives_the_boxes_that_it_gives_in_python(feed, coco, faster_rcnn, flags):
    feed.json("eval", "images", "coco", *flags, "--model", "m.pt", "--predictions", "results.json")
    saved = [
        each for each in json.loads((feed.folder / "results.json").read_text()) if each["image_id"] == 500
    ]
    (expected,) = faster_rcnn([torchvision.io.decode_image(feed.folder / "coco/val2017/000.png") / 255])
    boxes = torchvision.ops.box_convert(expected["boxes"], "xyxy", "xywh").detach().numpy()
    saved.sort(key=lambda each: -each["score"])
    assert len(saved) == 3 and np.allclose([each["bbox"] for each in saved], boxes, atol=0.05)
    assert [each["category_id"] for each in saved] == expected["labels"].tolist()


@pytest.mark.filterwarnings("ignore")
def test_torchvisions_detector_gets_the_crop_that_is_asked_for(feed, coco, faster_rcnn):
    flags = "--size", 100, "--resize", HEIGHT, "--predictions", "results.json"
    feed.json("eval", "images", "coco", *flags, "--model", "m.pt")
    saved = json.loads((feed.folder / "results.json").read_text())
    best = max((each for each in saved if each["image_id"] == 500), key=lambda each: each["score"])
    crop = torchvision.io.decode_image(feed.folder / "coco/val2017/000.png")[:, 30:130, 50:150]
    # At this size, scripting changes how torchvision rounds the resized side.
    _, (expected,) = torch.jit.script(faster_rcnn)([crop / 255])
    left, top, right, bottom = expected["boxes"][0].tolist()
    assert best["bbox"] == pytest.approx([left + 50, top + 30, right - left, bottom - top], abs=0.05)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("flags", [["--size", str(WIDTH)], ["--size", "100", "--resize", str(HEIGHT)]])
def test_torchvisions_detector_gives_the_same_boxes_on_the_simulated_gpu(feed, coco, faster_rcnn, flags):
    arguments = ["eval", "images", "coco", *flags, "--model", "m.pt", "--predictions"]
    feed.run(*arguments, "cpu.json")
    command = [ROOT / "tools/simulated-cuda/run", PROGRAM, *arguments, "gpu.json", "--device", "cuda:1"]
    done = subprocess.run(command, cwd=feed.folder, capture_output=True, text=True)
    assert done.returncode == 0 and "violations = 0" in done.stderr, done.stderr
    assert "cuda:1 was touched" in done.stderr and "cuda:0" not in done.stderr
    assert (feed.folder / "gpu.json").read_text() == (feed.folder / "cpu.json").read_text()


class Regions(torch.nn.Module):
    """Its scores are what the regions pool. Some reach outside the image, and some are under a pixel."""

    def __init__(self, samples, is_aligned):
        super().__init__()
        self.samples, self.is_aligned = samples, is_aligned
        corners = torch.rand(60, 2) * 220 - 20
        self.boxes = torch.cat([corners, corners + torch.rand(60, 2) ** 3 * 150], 1)
        self.mix = torch.rand(3, 3, 5)

    def forward(self, images):
        pooled = torchvision.ops.roi_align(images, [self.boxes], (3, 5), 0.9, self.samples, self.is_aligned)
        scores = 2 + (pooled * self.mix).mean([1, 2, 3])
        rows = torch.cat([self.boxes, scores[:, None], torch.ones(60, 1)], 1)
        return rows[torchvision.ops.nms(self.boxes, scores, 0.2)][None]


@pytest.mark.parametrize(("samples", "is_aligned"), [(2, False), (-1, True)])
def test_nms_and_roi_align_are_torchvisions(feed, coco, samples, is_aligned):
    torch.manual_seed(0)
    model = Regions(samples, is_aligned)
    torch.jit.script(model).save(feed.folder / "m.pt")
    feed.json("eval", *WHOLE, "--batch-size", 1, "--model", "m.pt", "--predictions", "results.json")
    saved = json.loads((feed.folder / "results.json").read_text())
    expected = model(torch.tensor(feed.dump(*WHOLE)["images"][:1]))[0, :, 4].tolist()
    assert len(expected) < 60
    assert [each["score"] for each in saved if each["image_id"] == 500] == pytest.approx(expected, abs=1e-5)
