use tch::{Device, Kind};
use turbojpeg::Subsamp;

use super::*;
use crate::Rng;
use crate::packer::Packer;
use crate::pixels::decode::Decoding;
use crate::pixels::jpeg::JpegDecoder;
use crate::pixels::simd::{InstructionSet, for_each_instruction_set};
use crate::pixels::{Augment, Geometry, IMAGENET, Layout, PixelFormat, Recipe};
use crate::tests::fixtures::photo;

fn random_jpeg(seed: u64, rng: &mut Rng) -> Vec<u8> {
    let photo = photo(16 + rng.below(150), 16 + rng.below(60), seed as _);
    let (width, height) = (photo.width() as usize, photo.height() as usize);
    let format = turbojpeg::PixelFormat::RGB;
    let image = turbojpeg::Image { pixels: &photo.as_raw()[..], width, pitch: 3 * width, height, format };
    let sampling = [Subsamp::None, Subsamp::Sub2x1, Subsamp::Sub2x2, Subsamp::Gray][rng.below(4)];
    turbojpeg::compress(image, 90, sampling).unwrap().to_vec()
}

fn random_recipe(rng: &mut Rng) -> Recipe {
    let size = [2, 20, 32][rng.below(3)];
    let mut recipe = Recipe::new(match rng.below(4) {
        0 => Geometry::center_crop(size, size + 4),
        1 => Geometry::letterbox(size, size, [1, 2, 3]),
        _ => Geometry::random_resized_crop(size),
    });
    recipe.dct_downscale = rng.chance(0.3);
    recipe.augmentations =
        vec![Augment::horizontal_flip(0.5), Augment::horizontal_flip(0.3), Augment::vertical_flip(0.2)];
    recipe
}

#[test]
fn every_way_to_the_batch_gives_the_bytes_and_motions_of_the_plain_steps() {
    let mut rng = Rng::new(11);
    let mut scratch = Scratch::default();
    for case in 0..300 {
        let file = random_jpeg(case, &mut rng);
        let recipe = random_recipe(&mut rng);
        let kind = [Kind::Uint8, Kind::Float, Kind::Half, Kind::BFloat16][rng.below(4)];
        let layout = if rng.chance(0.2) { Layout::Hwc } else { Layout::Chw };
        let packing = PixelFormat::new().kind(kind).layout(layout).resolve(IMAGENET).unwrap();
        let packer = Packer::new(packing, true, Device::Cpu).unwrap();
        let is_cached = rng.chance(0.3);
        let mut plain = None;
        for_each_instruction_set(|set| {
            let jpeg = JpegDecoder::own_if(set != InstructionSet::Plain);
            let opened = Decoding { jpeg, ..Decoding::default() }.open_file(&file).unwrap();
            let draws = recipe.draw(opened.header, Rng::new(case).into()).unwrap();
            let (width, height) = recipe.geometry.size();
            let mut out = vec![0u32; 3 * width * height * kind.elt_size_in_bytes() / 4];
            let mut deliver = |_, image: Outgoing| packer.write(image, bytemuck::cast_slice_mut(&mut out));
            let mut rendering = Rendering::new(&draws, &packing, &mut scratch, &mut deliver);
            if is_cached {
                let mut pixels = Canvas::default();
                opened.decode(draws.shrink, None, &mut pixels).unwrap();
                rendering.crop(Decoded::whole(&pixels, draws.shrink));
            } else {
                rendering.decode_and_crop(opened).unwrap();
            }
            let outcome = (rendering.finish().unwrap(), out);
            assert!(*plain.get_or_insert(outcome.clone()) == outcome, "case {case}, {set:?}: {draws:?}");
        });
    }
}
