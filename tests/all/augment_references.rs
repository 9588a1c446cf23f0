//! Each augmentation against Pillow or torchvision, and each policy against the draws of its original.

use std::collections::HashMap;

use image::RgbImage;
use tch_feed::pixels::{Affine, Augment, Filter};
use tch_feed::tch::{Kind, Tensor};

use crate::fixtures::*;

const IMPORTS: &str = "
import random, numpy, torch
from PIL import Image, ImageEnhance, ImageOps
from timm.data.auto_augment import rand_augment_transform
from torchvision.transforms import v2
import torchvision.transforms.v2.functional as F
random.seed(0), numpy.random.seed(0), torch.manual_seed(0)
image = Image.open('in.png')
MEAN = (124, 116, 104)
def save(number, count, draw):
    drawn = [draw() for _ in range(count)]
    drawn = [each if torch.is_tensor(each) else F.pil_to_tensor(each) for each in drawn]
    numpy.save(f'{number}.npy', torch.stack(drawn).contiguous().numpy())
";

/// For each Python expression, so many of its values as `[count, 3, H, W]` bytes.
fn references<'a>(image: &RgbImage, count: usize, calls: impl Iterator<Item = &'a str>) -> Vec<Tensor> {
    let folder = Folder::new();
    folder.write("in.png", encode(image, "png"));
    let lines: Vec<_> = calls
        .enumerate()
        .map(|(number, call)| format!("save({number}, {count}, lambda: {call})\n"))
        .collect();
    python(&folder, &format!("{IMPORTS}{}", lines.concat()));
    (0..lines.len()).map(|number| Tensor::read_npy(folder.path(&format!("{number}.npy"))).unwrap()).collect()
}

/// It spans neither black nor white, so that autocontrast has work to do.
fn dull_photo(width: usize, height: usize) -> RgbImage {
    let mut image = photo(width, height, 4);
    image.iter_mut().for_each(|value| *value = 20 + *value / 5 * 4 + *value % 4);
    image
}

#[test]
#[ignore = "needs Python with Pillow and torchvision: scripts/test --reference"]
fn pillow_and_torchvision_agree_with_each_augmentation() {
    let mut cases = vec![
        ("ImageOps.mirror(image)".to_owned(), Augment::horizontal_flip(1.0), 0),
        ("ImageOps.flip(image)".into(), Augment::vertical_flip(1.0), 0),
        ("image.convert('L').convert('RGB')".into(), Augment::grey(), 0),
        ("ImageOps.invert(image)".into(), Augment::invert(), 0),
        ("ImageOps.autocontrast(image)".into(), Augment::autocontrast(), 0),
        ("ImageOps.equalize(image)".into(), Augment::equalize(), 0),
    ];
    for f in [0.0, 0.35, 1.0, 1.6] {
        cases.push((format!("ImageEnhance.Brightness(image).enhance({f})"), Augment::brightness(f..=f), 0));
        cases.push((format!("ImageEnhance.Contrast(image).enhance({f})"), Augment::contrast(f..=f), 0));
        cases.push((format!("ImageEnhance.Color(image).enhance({f})"), Augment::saturation(f..=f), 0));
        cases.push((format!("ImageEnhance.Sharpness(image).enhance({f})"), Augment::sharpness(f..=f), 0));
    }
    cases.extend(
        [1, 4, 8].map(|bits| (format!("ImageOps.posterize(image, {bits})"), Augment::posterize(bits), 0)),
    );
    cases.extend(
        [0, 128, 200].map(|from| (format!("ImageOps.solarize(image, {from})"), Augment::solarize(from), 0)),
    );
    cases.extend(
        [-0.5, -0.13, 0.0, 0.3]
            .map(|f| (format!("F.adjust_hue(F.pil_to_tensor(image), {f})"), Augment::hue(f..=f), 1)),
    );
    for (kernel, sigma) in [(1, 1.0), (3, 2.0), (23, 0.1), (23, 0.7), (23, 2.0), (91, 12.0)] {
        cases.push((
            format!("F.gaussian_blur(image, {kernel}, {sigma:?})"),
            Augment::gaussian_blur(kernel, sigma..=sigma),
            1,
        ));
    }
    for (name, filter, tolerance) in
        [("NEAREST", Filter::Nearest, 0), ("BILINEAR", Filter::Bilinear, 1), ("BICUBIC", Filter::Bicubic, 1)]
    {
        let styled = |augment: Augment| augment.with_filter(filter).with_fill([124, 116, 104]);
        for f in [-17.5, 33.0, 180.0, 301.0] {
            cases.push((
                format!("image.rotate({f}, Image.{name}, fillcolor=MEAN)"),
                styled(Augment::rotate(f..=f)),
                tolerance,
            ));
        }
        for [angle, x, y, scale, slant, tilt] in
            [[0.0, 5.0, -3.0, 1.37, 0.0, 0.0], [21.0, -9.0, 4.0, 0.7, 11.0, -23.0]]
        {
            let ranges = Affine::new()
                .rotate_clockwise(angle..=angle)
                .translate(x / 61.0..=x / 61.0, y / 47.0..=y / 47.0)
                .scale(scale..=scale)
                .shear(slant..=slant, tilt..=tilt);
            let call = format!(
                "F.affine(image, {angle}, [{x}, {y}], {scale}, [{slant}, {tilt}], Image.{name}, MEAN)"
            );
            cases.push((call, styled(Augment::affine(ranges)), tolerance));
        }
    }
    cases.push(("image.rotate(90)".into(), Augment::rotate(90.0..=90.0), 0));

    let image = dull_photo(61, 47);
    let expected = references(&image, 1, cases.iter().map(|case| case.0.as_str()));
    for ((call, augment, tolerance), expected) in cases.into_iter().zip(expected) {
        let gap = gap(&draws(&image, 1, |reader| reader.augment(augment)), &expected);
        assert!(gap <= tolerance.into(), "{call} is off by {gap}");
    }
}

/// With nearest pixels these have few outcomes, each of which must be the original's very bytes.
#[test]
#[ignore = "needs Python with torchvision and timm: scripts/test --reference"]
fn pillow_policies_give_the_same_images_equally_often() {
    const DRAWS: usize = 20_000;
    let timm = |config: &str| {
        let call = format!(
            "rand_augment_transform('{config}', dict(img_mean=MEAN, interpolation=Image.NEAREST))(image)"
        );
        (call, Augment::timm_rand_augment(config).unwrap().with_filter(Filter::Nearest))
    };
    let cases = [
        ("v2.RandAugment(2, 9)(image)".to_owned(), Augment::rand_augment(2, 9)),
        (
            "v2.RandAugment(1, 24, fill=MEAN)(image)".into(),
            Augment::rand_augment(1, 24).with_fill([124, 116, 104]),
        ),
        ("v2.TrivialAugmentWide()(image)".into(), Augment::trivial_augment_wide()),
        timm("rand-m9-inc1"),
        timm("rand-m3-n1-p0.8"),
        timm("rand-m15-mmax12-n1-inc1"),
    ];
    let image = dull_photo(37, 23);
    let expected = references(&image, DRAWS, cases.iter().map(|case| case.0.as_str()));
    for ((call, augment), expected) in cases.into_iter().zip(expected) {
        let mut outcomes = HashMap::<Vec<u8>, [f64; 2]>::new();
        for (side, all) in
            [draws(&image, DRAWS, |reader| reader.augment(augment)), expected].iter().enumerate()
        {
            for bytes in Vec::<u8>::try_from(all.flatten(0, -1)).unwrap().chunks(image.len()) {
                outcomes.entry(bytes.into()).or_default()[side] += 1.0;
            }
        }
        let strays: Vec<_> =
            outcomes.values().filter(|[ours, theirs]| ours * theirs == 0.0 && ours + theirs > 15.0).collect();
        assert!(strays.is_empty(), "{call}: only one side has {strays:?}");
        let chi_squared: f64 =
            outcomes.values().map(|[ours, theirs]| (ours - theirs).powi(2) / (ours + theirs)).sum();
        let freedom = outcomes.len() as f64 - 1.0;
        assert!(chi_squared < freedom + 4.0 * (2.0 * freedom).sqrt(), "{call}: {chi_squared} for {freedom}");
    }
}

/// For each draw: the mean of each channel, the spread, the sharpness, and the distance from the original.
fn measures(drawn: &Tensor, image: &RgbImage) -> Vec<Tensor> {
    let drawn = drawn.to_kind(Kind::Float);
    let mean = |values: Tensor| values.flatten(1, -1).mean_dim(1, false, Kind::Float);
    let mut measures: Vec<_> = drawn.unbind(1).into_iter().map(mean).collect();
    measures.push(drawn.flatten(1, -1).std_dim(1, false, false));
    measures.push(mean((drawn.slice(3, 1, None, 1) - drawn.slice(3, 0, -1, 1)).abs()));
    measures.push(mean((&drawn - chw(image)).abs()));
    measures
}

/// Kolmogorov and Smirnov's distance, beyond a shift of `slack`.
fn distance(a: &Tensor, b: &Tensor, slack: f64) -> f64 {
    let share_below = |values: &Tensor, limits: &Tensor| {
        values.unsqueeze(0).le_tensor(&limits.unsqueeze(1)).mean_dim(1, false, Kind::Float)
    };
    let excess =
        |a: &Tensor, b: &Tensor| (share_below(a, a) - share_below(b, &(a + slack))).max().double_value(&[]);
    excess(a, b).max(excess(b, a))
}

#[test]
#[ignore = "needs Python with torchvision and timm: scripts/test --reference"]
fn pillow_continuous_draws_have_the_same_distributions() {
    const DRAWS: usize = 4000;
    let timm = |config: &str| {
        (
            format!("rand_augment_transform('{config}', dict(img_mean=MEAN))(image)"),
            Augment::timm_rand_augment(config).unwrap(),
            0.1,
        )
    };
    let ranges = Affine::new()
        .rotate_clockwise(-20.0..=20.0)
        .translate(-0.2..=0.2, -0.1..=0.1)
        .scale(0.6..=1.3)
        .shear(-15.0..=15.0, 0.0..=0.0);
    let simclr = "v2.Compose([v2.PILToTensor(), v2.RandomApply([v2.ColorJitter(.8, .8, .8, .2)], .8), v2.RandomGrayscale(.2), \
                  v2.RandomApply([v2.GaussianBlur(5)], .5)])(image)";
    // On tensors, torchvision truncates where Pillow rounds.
    let cases = [
        timm("rand-m9-mstd0.5-inc1"),
        timm("rand-m5-mstd3-n1-p1"),
        timm("rand-m7-mstd101-n1-p1-inc1"),
        ("v2.RandomAffine(20, (.2, .1), (.6, 1.3), 15)(image)".into(), Augment::affine(ranges), 0.1),
        (
            "v2.ColorJitter(.9, .7, .5, .1)(F.pil_to_tensor(image))".into(),
            Augment::color_jitter(0.9, 0.7, 0.5, 0.1),
            0.6,
        ),
        (simclr.into(), Augment::simclr(), 0.6),
        ("v2.RandomErasing(.7)(F.pil_to_tensor(image))".into(), Augment::erase(0.7, [0; 3]), 0.1),
    ];
    let image = dull_photo(50, 44);
    let expected = references(&image, DRAWS, cases.iter().map(|case| case.0.as_str()));
    for ((call, augment, slack), expected) in cases.into_iter().zip(expected) {
        let ours = measures(&draws(&image, DRAWS, |reader| reader.augment(augment)), &image);
        for (number, (ours, theirs)) in ours.iter().zip(measures(&expected, &image)).enumerate() {
            // Equal distributions pass this 9,999 times in 10,000.
            let distance = distance(ours, &theirs, slack);
            assert!(distance < 0.05, "{call}: measure {number} is {distance} apart");
        }
    }
}
