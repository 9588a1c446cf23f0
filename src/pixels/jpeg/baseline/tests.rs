use super::*;
use crate::Rng;
use crate::pixels::jpeg::JpegDecoder;
use crate::pixels::jpeg::turbo::Turbo;
use crate::tests::fixtures::photo;

fn encode(image: &image::RgbImage, rng: &mut Rng) -> Vec<u8> {
    use turbojpeg::raw::*;
    let settings = [
        (TJPARAM_TJPARAM_QUALITY, [1, 30, 75, 95, 100][rng.below(5)]),
        (TJPARAM_TJPARAM_SUBSAMP, rng.below(4)),
        (TJPARAM_TJPARAM_OPTIMIZE, rng.below(2)),
        (TJPARAM_TJPARAM_RESTARTBLOCKS, [0, 0, 1, 7][rng.below(4)]),
    ];
    let mut data = std::ptr::null_mut();
    let mut len = 0;
    // SAFETY: the handle and the image are alive, and the library allocates `len` bytes at `data`.
    unsafe {
        let handle = tj3Init(TJINIT_TJINIT_COMPRESS as _);
        settings
            .into_iter()
            .for_each(|(parameter, value)| assert_eq!(tj3Set(handle, parameter as _, value as _), 0));
        if settings[1].1 == 0 && rng.chance(0.3) {
            tj3Set(handle, TJPARAM_TJPARAM_COLORSPACE as _, TJCS_TJCS_RGB as _);
        }
        let width = image.width() as _;
        let height = image.height() as _;
        assert_eq!(
            tj3Compress8(handle, image.as_ptr(), width, 0, height, TJPF_TJPF_RGB as _, &mut data, &mut len),
            0
        );
        let bytes = std::slice::from_raw_parts(data, len as usize).to_vec();
        tj3Free(data.cast());
        tj3Destroy(handle);
        bytes
    }
}

/// Whether the decoder took the stream. If it did, libjpeg-turbo has no warning and the same pixels.
fn agrees(bytes: &[u8], crop: bool, rng: &mut Rng) -> bool {
    let Ok(turbo) = Turbo::open(bytes, true) else { return false };
    let shrink = [1, 1, 8][rng.below(3)];
    let mut span = |len: usize| {
        let len = len.div_ceil(shrink);
        let start = rng.below(len);
        if crop { (start, 1 + rng.below(len - start)) } else { (0, len) }
    };
    let (x, width) = span(turbo.width);
    let (y, height) = span(turbo.height);
    let (mut ours, mut plain) = <(Canvas, Canvas)>::default();
    let points = entry_points(bytes, rng.below(1500)).filter(|_| rng.chance(0.5));
    let request = DecodeOptions {
        ycbcr: turbo.is_ycbcr() == Some(true),
        shrink,
        wanted: Rect { x, y, width, height },
        entry_points: points.as_ref(),
        checks_all: rng.chance(0.5),
    };
    let Some(held) = decode(bytes, request, &mut ours) else { return false };
    turbo.decode(JpegDecoder::Library, shrink, None, &mut plain).unwrap();
    for (x, y) in (y..y + height).flat_map(|y| (x..x + width).map(move |x| (x, y))) {
        let ours = ours.pixels()[(y - held.y) * held.width + x - held.x];
        let plain = plain.pixels()[y * plain.width + x];
        assert_eq!(ours << 8, plain << 8, "at ({x}, {y}) of {held:?}, 1/{shrink}");
    }
    true
}

#[test]
fn every_crop_equals_libjpeg_turbos_whole_decode() {
    let mut rng = Rng::new(1);
    for case in 0..600 {
        let mut image = photo(16 + rng.below(100), 1 + rng.below(100), case);
        match case % 4 {
            0 => image.fill_with(|| [0, 255][rng.below(2)]),
            1 => image = image::imageops::blur(&image, 3.0),
            _ => {}
        }
        let bytes = encode(&image, &mut rng);
        assert!((0..5).all(|i| agrees(&bytes, i > 0, &mut rng) == is_supported()), "case {case}");
    }
}

#[test]
fn damaged_streams_are_declined_or_decoded_alike() {
    let mut rng = Rng::new(2);
    let mut declined = 0;
    for case in 0..3000 {
        let mut bytes = encode(&photo(40, 33, case % 9), &mut rng);
        let at = rng.below(bytes.len());
        bytes[at] ^= 1 << rng.below(8);
        declined += usize::from(!agrees(&bytes, false, &mut rng));
    }
    assert!(declined > 500, "{declined}");
}

/// What the decoder makes of a crop, if it takes the stream.
fn cropped(bytes: &[u8], wanted: Rect, entry_points: Option<&EntryPoints>) -> Option<Vec<u32>> {
    let mut out = Canvas::default();
    decode(
        bytes,
        DecodeOptions { ycbcr: true, shrink: 1, wanted, entry_points, checks_all: false },
        &mut out,
    )?;
    Some(out.pixels().to_vec())
}

#[test]
fn entry_points_change_no_outcome_even_if_the_file_has_changed() {
    let mut rng = Rng::new(3);
    for case in 0..2000 {
        let mut bytes = encode(&photo(70, 50, case % 9), &mut rng);
        let of_the_sound_file = entry_points(&bytes, 300);
        assert_eq!(of_the_sound_file.is_some(), is_supported());
        assert!(of_the_sound_file.iter().all(|points| points.bytes() <= 300));
        let at = bytes.len() - 1 - rng.below(bytes.len() / 2);
        bytes[at] ^= 1 << rng.below(8);
        if !Turbo::open(&bytes, true).is_ok_and(|turbo| (turbo.width, turbo.height) == (70, 50)) {
            continue;
        }
        let wanted = Rect { x: rng.below(50), y: rng.below(30), width: 20, height: 20 };
        let plain = cropped(&bytes, wanted, None);
        for points in [of_the_sound_file, entry_points(&bytes, 300)] {
            assert!(cropped(&bytes, wanted, points.as_ref()) == plain, "case {case}");
        }
    }
}
