//! The image reader: folders, decoding, formats, the cache and bad files.

use image::{Rgb, RgbImage};
use tch_feed::images::{ImageBatch, ImageReader, ImageSet};
use tch_feed::pixels::{Augment, ChannelOrder, Filter, Geometry, Layout, PixelFormat};
use tch_feed::tch::{Kind, Tensor};
use tch_feed::{Phase, Rng};

use crate::fixtures::*;

fn decode(bytes: &[u8], width: usize, height: usize) -> tch_feed::Result<Tensor> {
    let folder = Folder::new();
    let set = ImageSet::from_files([(folder.write("sample.JPEG", bytes), 0)])?;
    let reader = ImageReader::new(set, Phase::Eval, Geometry::stretch(width, height)).format(raw());
    Ok(reader.loader().threads(1).build()?.epoch(0).next().unwrap()?.images.get(0))
}

#[test]
fn folders_are_listed_as_torchvision_lists_them_without_clutter() {
    let folder = Folder::new();
    let wanted = ["B/x.png", "a/10.JPG", "a/2.jpeg", "a/z.webp", "a/deep/1.png", "linked/x.png"];
    let clutter = [
        "a/.hidden.jpg",
        "a/Thumbs.db",
        "a/notes.txt",
        "a/__MACOSX/1.jpg",
        "__MACOSX/a/1.jpg",
        ".git/1.jpg",
        "README",
    ];
    wanted[..5].iter().chain(&clutter).for_each(|name| drop(folder.write(name, "")));
    std::os::unix::fs::symlink(folder.path("B"), folder.path("linked")).unwrap();
    let set = folder.set();
    assert_eq!(set.classes(), ["B", "a", "linked"]);
    assert_eq!(
        (0..set.len()).map(|id| set.path(id)).collect::<Vec<_>>(),
        wanted.map(|name| folder.path(name))
    );
    let renumbered = set.clone().with_classes(&["linked", "missing", "a", "B"]).unwrap();
    assert_eq!(renumbered.labels().collect::<Vec<_>>(), [3, 2, 2, 2, 2, 0]);
    assert_eq!(renumbered.subset(&[5, 0]).unwrap().labels().collect::<Vec<_>>(), [0, 3]);
    refused(set.with_classes(&["a"]), &["\"B\" is not among"]);
    std::os::unix::fs::symlink(folder.path("a"), folder.path("a/deep/loop")).unwrap();
    refused(ImageSet::folder(folder.root()), &["loop", "leads back"]);
}

#[test]
fn folders_without_images_are_refused() {
    let folder = Folder::new();
    refused(ImageSet::folder(folder.root()), &["no class folders"]);
    refused(ImageSet::folder(folder.path("absent")), &["absent", "No such file"]);
    folder.write("cats/notes.txt", "");
    refused(ImageSet::folder(folder.root()), &["cats", "no images"]);
}

#[test]
fn batches_are_the_same_on_any_threads_prefetch_or_cache() {
    let folder = Folder::photos(3, 10);
    let readers = [
        ImageReader::train(folder.set(), 24),
        ImageReader::train(folder.set(), 9)
            .filter(Filter::Lanczos)
            .dct_downscale(cfg!(feature = "turbojpeg")),
        ImageReader::train(folder.set(), 18).geometry(Geometry::pad_crop(18, 3)),
        ImageReader::eval(folder.set(), 20).filter(Filter::Bicubic),
        ImageReader::paddlehub(folder.set(), Phase::Train, 17, 11),
    ];
    for reader in readers {
        let run = |threads, prefetch, cache| {
            let loader = reader
                .clone()
                .loader()
                .batch_size(7)
                .threads(threads)
                .prefetch(prefetch)
                .cache_bytes(cache)
                .build()
                .unwrap();
            let batches: Vec<_> = loader
                .endless()
                .take(40)
                .map(|batch| batch.map(|b| [b.images, b.labels, b.ids]).unwrap())
                .collect();
            let stats = loader.stats();
            assert!(stats.cache_bytes <= cache && (stats.cache_hits > 0) == (cache > 0));
            batches
        };
        let expected = run(1, 1, 0);
        for (threads, prefetch, cache) in [(2, 3, 0), (5, 16, 0), (5, 2, 100_000), (2, 7, 1 << 30)] {
            assert!(run(threads, prefetch, cache) == expected, "{threads} threads, cache {cache}");
        }
    }
}

#[test]
fn cached_images_are_augmented_afresh() {
    let folder = Folder::photos(1, 3);
    let loader =
        ImageReader::train(folder.set(), 16).loader().shuffle(false).cache_bytes(1 << 30).build().unwrap();
    assert_ne!(epoch(&loader, 1)[0].images, epoch(&loader, 2)[0].images);
}

#[test]
fn every_format_decodes_by_content_as_the_image_crate_does() {
    let image = photo(37, 29, 1);
    let files = ["png", "bmp", "tiff", "webp", "gif", "ppm"].map(|extension| encode(&image, extension));
    for bytes in files.into_iter().chain((0..3).map(|variant| jpeg(&image, variant))) {
        assert_eq!(decode(&bytes, 37, 29).unwrap(), chw(&image::load_from_memory(&bytes).unwrap().to_rgb8()));
    }
    let mut deep = std::io::Cursor::new(Vec::new());
    let levels =
        image::ImageBuffer::<image::Luma<u16>, _>::from_raw(3, 1, vec![0, 257 * 100, 65535]).unwrap();
    levels.write_to(&mut deep, image::ImageFormat::Png).unwrap();
    assert_eq!(ints(&decode(deep.get_ref(), 3, 1).unwrap().get(1)), [0, 100, 255]);
}

/// Two pixels: the first colour of a palette, which is red, and the second, which is blue.
fn palette_tiff() -> Vec<u8> {
    let pixels_at = 8;
    let palette_at = pixels_at + 2;
    let mut palette = [0u16; 3 * 256];
    palette[0] = u16::MAX;
    palette[2 * 256 + 1] = u16::MAX;
    let directory_at = palette_at + 2 * palette.len() as u32;
    // Each is a tag of 16-bit numbers, their count, and the one number or where they are.
    let entries: [(u16, u32, u32); 9] = [
        (256, 1, 2),
        (257, 1, 1),
        (258, 1, 8),
        (259, 1, 1),
        (262, 1, 3),
        (273, 1, pixels_at),
        (278, 1, 1),
        (279, 1, 2),
        (320, palette.len() as u32, palette_at),
    ];
    let mut bytes = b"II*\0".to_vec();
    bytes.extend(directory_at.to_le_bytes());
    bytes.extend([0, 1]);
    bytes.extend(palette.into_iter().flat_map(u16::to_le_bytes));
    bytes.extend((entries.len() as u16).to_le_bytes());
    for (tag, count, value) in entries {
        bytes.extend([tag, 3].into_iter().flat_map(u16::to_le_bytes));
        bytes.extend([count, value].into_iter().flat_map(u32::to_le_bytes));
    }
    bytes.extend([0; 4]);
    bytes
}

#[test]
fn a_palette_tiff_gives_its_colours_or_names_the_feature_that_reads_it() {
    let decoded = decode(&palette_tiff(), 2, 1);
    if cfg!(feature = "rare-tiffs") {
        assert_eq!(ints(&decoded.unwrap()), [255, 0, 0, 0, 0, 255]);
    } else {
        refused(decoded, &["feature rare-tiffs"]);
    }
}

#[test]
fn junk_around_jpeg_markers_is_harmless() {
    let clean = jpeg(&photo(40, 40, 2), 0);
    let junky = [&clean[..20], b"junk", &clean[20..], b"trailer"].concat();
    assert_eq!(decode(&junky, 40, 40).unwrap(), decode(&clean, 40, 40).unwrap());
}

#[test]
fn a_truncated_file_is_an_error_whatever_is_cropped() {
    let folder = Folder::new();
    let image = photo(120, 300, 3);
    for bytes in [
        jpeg(&image, 0),
        jpeg(&image, 6),
        encode(&image, "png"),
        encode(&image, "webp"),
        encode(&image, "bmp"),
        encode(&image, "gif"),
    ] {
        for kept in [30, bytes.len() / 2, bytes.len() - 200] {
            let set = ImageSet::from_files([(folder.write("cut.jpg", &bytes[..kept]), 0)]).unwrap();
            let loader = ImageReader::eval(set, 16).loader().build().unwrap();
            assert_eq!(
                refused(loader.epoch(0).next().unwrap(), &["cut.jpg", "(sample 0)"]).path(),
                Some(&*folder.path("cut.jpg"))
            );
        }
    }
    refused(decode(&jpeg(&image, 0)[..2000], 8, 8), &["the JPEG data ends early"]);
    refused(decode(b"", 8, 8), &["sample.JPEG", "empty"]);
    refused(decode(b"<html>404</html>", 8, 8), &["sample.JPEG", "not a JPEG"]);
}

#[test]
fn a_header_past_the_pixel_limit_is_refused() {
    let mut bomb = jpeg(&photo(16, 16, 4), 0);
    let frame = bomb.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap();
    bomb[frame + 5..frame + 9].copy_from_slice(&[0x3E, 0x80, 0x3E, 0x80]);
    refused(decode(&bomb, 8, 8), &["16000 x 16000", "limit of 134217728"]);
    refused(decode(b"P6 60000 60000 255 ", 8, 8), &["60000 x 60000", "limit"]);
}

#[test]
fn bad_settings_are_refused_when_building() {
    let set = Folder::photos(1, 1).set();
    let build = |reader: ImageReader| reader.loader().build();
    let reader = ImageReader::train(set.clone(), 8);
    refused(build(ImageReader::train(set.clone(), 0)), &["size is 0"]);
    refused(build(ImageReader::eval(set, usize::MAX)), &["8192"]);
    refused(build(reader.clone().format(PixelFormat::new().normalize([0.0; 3], [1.0, 0.0, 1.0]))), &["std"]);
    refused(build(reader.clone().format(PixelFormat::new().kind(Kind::Int))), &["Int"]);
    refused(build(reader.clone().geometry(Geometry::center_crop(8, 4))), &["8", "4"]);
    refused(build(reader.clone().augment(Augment::hue(0.0..=2.0))), &["hue", "0.5"]);
    refused(build(reader.geometry(Geometry::stretch(8, 4)).augment(Augment::quarter_turns())), &["square"]);
}

#[test]
fn every_kind_order_and_layout_follows_the_formula() {
    let folder = Folder::photos(1, 3);
    let mean = [0.1, 0.5, 0.9];
    let std = [0.2, 0.4, 0.8];
    let batch = |format| first(ImageReader::eval(folder.set(), 13).format(format).loader());
    let bytes = batch(raw());
    let column = |values: [f64; 3]| Tensor::from_slice(&values).view([3, 1, 1]);
    let exact = (bytes.images.to_kind(Kind::Double) / 255.0 - column(mean)) / column(std);
    for name in ["RGB", "RBG", "GBR", "GRB", "BGR", "BRG"] {
        let order =
            Tensor::from_slice(&name.chars().map(|c| "RGB".find(c).unwrap() as i64).collect::<Vec<_>>());
        for (kind, tolerance) in
            [(Kind::Float, 1e-6), (Kind::Half, 2e-3), (Kind::BFloat16, 2e-2), (Kind::Uint8, 0.0)]
        {
            let expected = if kind == Kind::Uint8 { &bytes.images } else { &exact }.index_select(1, &order);
            let format =
                PixelFormat::new().kind(kind).normalize(mean, std).channel_order(name.parse().unwrap());
            let [planar, last, hwc] =
                [Layout::Chw, Layout::ChannelsLast, Layout::Hwc].map(|layout| batch(format.layout(layout)));
            assert!(
                planar.images.kind() == kind && gap(&planar.images, &expected) <= tolerance,
                "{name} {kind:?}"
            );
            assert!(
                last.images == planar.images
                    && last.images.stride() == [507, 1, 39, 3]
                    && hwc.images == planar.images.permute([0, 2, 3, 1])
            );
            assert!(kind == Kind::BFloat16 || hwc.preview().unwrap() == bytes.preview().unwrap());
        }
    }
    let weighted = (bytes.images.to_kind(Kind::Double) * column([0.299, 0.587, 0.114])).sum_dim_intlist(
        1,
        true,
        Kind::Double,
    );
    assert!(gap(&batch(raw().channel_order(ChannelOrder::Grey)).images, &weighted) <= 0.51);
}

#[test]
fn a_set_is_normalised_by_its_measured_mean_and_std() {
    let folder = Folder::new();
    (0..3).for_each(|i| drop(folder.write(&format!("a/{i}.png"), encode(&photo(20, 20, i), "png"))));
    let (mean, std) = folder.set().measure_mean_std().unwrap();
    let images =
        first(ImageReader::paddlehub(folder.set().with_mean_std(mean, std), Phase::Eval, 20, 20).loader())
            .images;
    let (spread, centre) = images.std_mean_dim(&[0, 2, 3][..], false, false);
    assert!(gap(&centre, &centre.zeros_like()) < 1e-5 && gap(&spread, &spread.ones_like()) < 1e-5);
}

#[test]
fn mixup_and_cutmix_label_each_image_by_what_it_shows() {
    let folder = Folder::new();
    for class in 0..3 {
        folder.write(
            &format!("{class}/a.png"),
            encode(&RgbImage::from_pixel(9, 9, Rgb([0, 1, 2].map(|c| 255 * u8::from(c == class)))), "png"),
        );
    }
    type Mix = fn(ImageBatch, f64, &mut Rng) -> tch_feed::Result<ImageBatch>;
    for (mix, layout) in [
        (ImageBatch::mixup as Mix, Layout::Chw),
        (ImageBatch::cutmix, Layout::ChannelsLast),
        (ImageBatch::cutmix, Layout::Hwc),
    ] {
        let reader = ImageReader::paddlehub(folder.set(), Phase::Eval, 20, 12)
            .format(PixelFormat::new().layout(layout));
        let loader = reader.loader().map(move |batch, rng| Ok(mix(batch, 1.0, rng)?)).build().unwrap();
        let own_shares = loader.endless().take(20).map(Result::unwrap).map(|batch| {
            // Each class is one pure channel, so an image's channel means are its classes' shares.
            let axes: &[i64] = if layout == Layout::Hwc { &[1, 2] } else { &[2, 3] };
            assert!(gap(&batch.images.mean_dim(axes, false, Kind::Float), &batch.labels) < 1e-5);
            batch.labels.double_value(&[0, 0])
        });
        assert!(own_shares.filter(|share| (0.1..0.9).contains(share)).count() > 5);
    }
}
