"""The ImageNet recipes in FFCV, SPDL and TurboLoader.

Each function gives what runs one epoch and counts its samples.
"""

import itertools
import math
import random
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


def ffcv(job: str, folder: Path, batch: int, cores: int) -> Callable[[], int]:
    """FFCV reads only its own format, into which it encodes each photo again. That is not timed."""
    import numpy as np
    from ffcv import fields, transforms
    from ffcv.fields import decoders
    from ffcv.loader import Loader, OrderOption
    from ffcv.writer import DatasetWriter
    from torchvision.datasets import ImageFolder

    file = folder.with_suffix(".beton")
    if not file.exists():
        partial = folder.with_suffix(".beton.partial")
        columns = {"image": fields.RGBImageField("jpg", jpeg_quality=90), "label": fields.IntField()}
        DatasetWriter(str(partial), columns, num_workers=cores).from_indexed_dataset(ImageFolder(folder))
        partial.rename(file)
    if job == "train":
        geometry = [decoders.RandomResizedCropRGBImageDecoder((224, 224)), transforms.RandomHorizontalFlip()]
    else:
        geometry = [decoders.CenterCropRGBImageDecoder((224, 224), 224 / 256)]
    normalise = transforms.NormalizeImage(np.array(MEAN), np.array(STD), np.float32)
    pipelines = {
        "image": [*geometry, normalise, transforms.ToTensor(), transforms.ToTorchImage()],
        "label": [decoders.IntDecoder(), transforms.ToTensor()],
    }
    order = OrderOption.RANDOM if job == "train" else OrderOption.SEQUENTIAL
    loader = Loader(str(file), batch, cores, order=order, pipelines=pipelines)
    return lambda: sum(len(images) for images, _ in loader)


def ffmpeg_filters(job: str) -> str:
    """FFmpeg works out the crop from the size of the image."""
    crop, flip = "crop='min(iw,ih)*0.875':'min(iw,ih)*0.875'", ""
    if job == "train":
        area = random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        width = f"'min(iw,sqrt(iw*ih*{area * ratio}))'"
        height = f"'min(ih,sqrt(iw*ih*{area / ratio}))'"
        crop = f"crop={width}:{height}:(iw-ow)*{random.random()}:(ih-oh)*{random.random()}"
        flip = random.choice(["", ",hflip"])
    return f"{crop},scale=224:224:flags=bilinear{flip},format=pix_fmts=rgb24"


def spdl(job: str, folder: Path, batch: int, cores: int) -> Callable[[], int]:
    import torch
    from spdl import io
    from spdl.pipeline import PipelineBuilder

    torch.set_num_threads(1)
    files = [str(file) for file in sorted(folder.glob("*/*"))]
    mean, std = torch.tensor(MEAN), torch.tensor(STD)

    def decode(file: str) -> Any:
        return io.decode_packets(io.demux_image(file), filter_desc=ffmpeg_filters(job))

    def collate(frames: list[Any]) -> Any:
        images = io.to_torch(io.convert_frames(frames)).permute(0, 3, 1, 2).contiguous().float()
        return images.sub_(mean[:, None, None]).div_(std[:, None, None])

    def epoch() -> int:
        order = random.sample(files, len(files)) if job == "train" else files
        builder: Any = PipelineBuilder()
        decoded = builder.add_source(order).pipe(decode, concurrency=cores)
        pipeline = decoded.aggregate(batch).pipe(collate).add_sink(2).build(num_threads=cores + 1)
        with pipeline.auto_stop():
            return sum(len(images) for images in pipeline)

    return epoch


def turboloader(job: str, folder: Path, batch: int) -> Callable[[], int]:
    """TurboLoader reads only a tar file, into which the photos are first copied. That is not timed.

    Its fused path has no centre crop, so in evaluation it resizes the whole photo, which spares it a step.
    That path takes no thread count, and starts a thread for each core.
    """
    import turboloader

    file = folder.with_suffix(".tar")
    if not file.exists():
        partial = folder.with_suffix(".tar.partial")
        with tarfile.open(partial, "w", format=tarfile.USTAR_FORMAT, dereference=True) as archive:
            for photo in sorted(folder.glob("*/*")):
                archive.add(photo, photo.name)
        partial.rename(file)
    loader = turboloader.DataLoader(
        str(file),
        batch_size=batch,
        image_size=224,
        output_format="pytorch",
        transform=turboloader.ImageNetNormalize(),
        shuffle=job == "train",
        train_aug=job == "train",
        antialias=True,
    )
    epochs = itertools.count()

    def epoch() -> int:
        loader.set_epoch(next(epochs))
        return sum(len(images) for images, _ in loader)

    return epoch
