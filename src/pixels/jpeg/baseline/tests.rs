use super::lanes::Tuning;
use super::*;
use crate::Rng;
use crate::pixels::jpeg::turbo::Turbo;
use crate::pixels::jpeg::{JpegDecoder, segments};
use crate::pixels::simd::for_each_instruction_set;
use crate::tests::fixtures::{jpeg, photo};

pub(super) fn encode(image: &image::RgbImage, rng: &mut Rng) -> Vec<u8> {
    encode_as(image, false, rng)
}

fn encode_as(image: &image::RgbImage, is_progressive: bool, rng: &mut Rng) -> Vec<u8> {
    use turbojpeg::raw::*;
    let settings = [
        (TJPARAM_TJPARAM_QUALITY, [1, 30, 75, 95, 100][rng.below(5)]),
        (TJPARAM_TJPARAM_SUBSAMP, rng.below(7)),
        (TJPARAM_TJPARAM_OPTIMIZE, rng.below(2)),
        (TJPARAM_TJPARAM_RESTARTBLOCKS, [0, 0, 0, 1, 7, 100][rng.below(6)]),
        (TJPARAM_TJPARAM_PROGRESSIVE, is_progressive.into()),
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

/// A photo, noise, a smooth picture or a flat one with a patch of noise, which have very different symbols.
pub(super) fn picture(width: usize, height: usize, rng: &mut Rng) -> image::RgbImage {
    let mut image = photo(width, height, rng.bits());
    match rng.below(5) {
        0 => image.fill_with(|| [0, 255][rng.below(2)]),
        1 => {
            image = image::RgbImage::from_fn(image.width(), image.height(), |x, y| {
                image::Rgb([x as u8, y as u8, 99])
            })
        }
        2 => {
            let len = image.len();
            (*image)[..len * 7 / 8].fill(200);
        }
        _ => {}
    }
    image
}

/// Changes a bit, zeroes some bytes or drops some, anywhere in the stream.
pub(super) fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.below(bytes.len());
    let end = bytes.len().min(at + 1 + rng.below(8));
    match rng.below(5) {
        0 => bytes[at..end].fill(0),
        1 => drop(bytes.drain(at..end)),
        // Sixteen ones are no code.
        2 => drop(bytes.splice(at..at, [0xFF, 0, 0xFF, 0, 0xFF, 0])),
        _ => bytes[at] ^= 1 << rng.below(8),
    }
}

fn random_request(turbo: &Turbo, crops: bool, rng: &mut Rng) -> DecodeOptions {
    let shrink = [1, 1, 8][rng.below(3)];
    let mut span = |len: usize| {
        let len = len.div_ceil(shrink);
        let start = rng.below(len);
        if crops { (start, 1 + rng.below(len - start)) } else { (0, len) }
    };
    let (x, width) = span(turbo.width);
    let (y, height) = span(turbo.height);
    let ycbcr = turbo.is_ycbcr() == Some(true);
    DecodeOptions { ycbcr, shrink, wanted: Rect { x, y, width, height }, checks_all: rng.chance(0.5) }
}

/// The wanted pixels, without their unused byte.
fn wanted_pixels(canvas: &Canvas, held: Rect, wanted: Rect) -> Vec<u32> {
    let rows = canvas.pixels().chunks_exact(held.width).skip(wanted.y - held.y).take(wanted.height);
    rows.flat_map(|row| &row[wanted.x - held.x..][..wanted.width]).map(|pixel| pixel << 8).collect()
}

fn ours(bytes: &[u8], request: DecodeOptions, tuning: Option<Tuning>) -> Option<Vec<u32>> {
    with_memory(|memory| {
        memory.entropy.tuning = tuning;
        Some(())
    })?;
    let mut out = Canvas::default();
    let held = decode(bytes, request, &mut out)?;
    Some(wanted_pixels(&out, held, request.wanted))
}

const NO_LANES: Tuning = Tuning { fewest_mcus: usize::MAX, overlap_mcus: 0, most_bits: 0 };

/// Lanes for any stream, in rounds that may be far too short for them to fall into step.
pub(super) fn eager_tuning(rng: &mut Rng) -> Tuning {
    Tuning { fewest_mcus: 0, overlap_mcus: rng.below(3), most_bits: [3000, 40_000, 1 << 20][rng.below(3)] }
}

/// In every instruction set.
fn assert_recoded_gives(recoded: &[u8], wanted: Rect, pixels: &[u32]) {
    let recoded = Recoded::new(recoded).unwrap();
    for_each_instruction_set(|set| {
        let mut out = Canvas::default();
        let held = decode_recoded(&recoded, wanted, |rows| rows.into_canvas(&mut out));
        assert_eq!(held.is_some(), is_supported());
        assert!(held.is_none_or(|held| wanted_pixels(&out, held, wanted) == pixels), "{set:?}, {wanted:?}");
    });
}

/// Whether the decoder took the stream. It did so with and without lanes and in every instruction set, or in none.
/// If it did, libjpeg-turbo has no warning and the same pixels, unless a crop ends before the damage.
fn agrees(bytes: &[u8], crops: bool, rng: &mut Rng) -> bool {
    let Ok(turbo) = Turbo::open(bytes, true) else { return false };
    if turbo.width * turbo.height > 1 << 24 {
        return false;
    }
    let request = random_request(&turbo, crops, rng);
    let scalar = ours(bytes, request, Some(NO_LANES));
    for_each_instruction_set(|set| {
        if is_supported() {
            for tuning in [Some(NO_LANES), Some(eager_tuning(rng)), None] {
                assert!(ours(bytes, request, tuning) == scalar, "{set:?}, {tuning:?}, {:?}", request.wanted);
            }
        }
    });
    let Some(scalar) = scalar else { return false };
    if request.shrink == 1 && request.checks_all {
        assert_recoded_gives(&recode(bytes, request.ycbcr).unwrap(), request.wanted, &scalar);
    }

    let mut plain = Canvas::default();
    match turbo.decode(JpegDecoder::Library, request.shrink, None, &mut plain) {
        Ok(whole) => assert!(wanted_pixels(&plain, whole, request.wanted) == scalar, "{:?}", request.wanted),
        Err(error) => assert!(crops && !request.checks_all, "{error}"),
    }
    true
}

#[test]
fn every_crop_equals_libjpeg_turbos_whole_decode() {
    let mut rng = Rng::new(1);
    for case in 0..400 {
        let most = if case % 10 == 0 { 400 } else { 100 };
        let image = picture(16 + rng.below(most), 1 + rng.below(most), &mut rng);
        let bytes = encode(&image, &mut rng);
        assert!((0..3).all(|i| agrees(&bytes, i > 0, &mut rng) == is_supported()), "case {case}");
    }
}

#[test]
fn every_instruction_set_recodes_to_the_same_bytes() {
    let mut rng = Rng::new(5);
    for case in 0..200 {
        let bytes = encode(&picture(16 + rng.below(200), 1 + rng.below(100), &mut rng), &mut rng);
        let widest = recode(&bytes, true);
        assert_eq!(widest.is_some(), is_supported());
        for_each_instruction_set(|set| {
            assert!(!is_supported() || recode(&bytes, true) == widest, "{case}, {set:?}")
        });
    }
}

#[test]
fn a_progressive_stream_is_recoded_to_libjpeg_turbos_pixels() {
    let mut rng = Rng::new(6);
    for case in 0..100 {
        let image = picture(16 + rng.below(100), 1 + rng.below(100), &mut rng);
        let bytes = encode_as(&image, true, &mut rng);
        let turbo = Turbo::open(&bytes, true).unwrap();
        let mut plain = Canvas::default();
        let whole = turbo.decode(JpegDecoder::Library, 1, None, &mut plain).unwrap();
        let recoded = turbo.recode();
        assert_eq!(recoded.is_some(), is_supported(), "case {case}");
        recoded.inspect(|recoded| assert_recoded_gives(recoded, whole, &wanted_pixels(&plain, whole, whole)));
    }
}

#[test]
fn a_damaged_progressive_stream_is_declined_or_recoded_to_libjpeg_turbos_pixels() {
    let mut rng = Rng::new(7);
    let mut taken = 0;
    for _ in 0..1500 {
        let mut bytes = encode_as(&picture(33, 20, &mut rng), true, &mut rng);
        if rng.chance(0.5) {
            damage(&mut bytes, &mut rng);
        } else {
            // The first scan's shift, which can make its coefficients huge.
            let scan = segments(&bytes).flatten().find(|segment| segment.marker == 0xDA).unwrap();
            bytes[scan.span.end - 1] = rng.below(14) as u8;
        }
        let turbo = Turbo::open(&bytes, false).ok().filter(|turbo| turbo.width * turbo.height < 1 << 20);
        let Some(recoded) = turbo.and_then(|turbo| turbo.recode()) else { continue };
        let mut plain = Canvas::default();
        let whole =
            Turbo::open(&bytes, false).unwrap().decode(JpegDecoder::Library, 1, None, &mut plain).unwrap();
        assert_recoded_gives(&recoded, whole, &wanted_pixels(&plain, whole, whole));
        taken += 1;
    }
    assert!(taken > 50 || !is_supported(), "{taken}");
}

#[test]
fn a_grey_image_may_state_sampling_factors() {
    let mut rng = Rng::new(4);
    for factors in [0x22, 0x21, 0x12] {
        let mut bytes = jpeg(&photo(203, 117, 1), 4);
        let frame = segments(&bytes).flatten().find(|segment| segment.marker == 0xC0).unwrap().span;
        bytes[frame.end - 2] = factors;
        assert!((0..9).all(|i| agrees(&bytes, i > 0, &mut rng) == is_supported()), "{factors:x}");
    }
}

#[test]
fn damaged_streams_are_declined_or_decoded_alike() {
    let mut rng = Rng::new(2);
    let mut declined = 0;
    for case in 0..2000 {
        let side = if case % 10 == 0 { 150 } else { 40 };
        let mut bytes = encode(&picture(side, side - 7, &mut rng), &mut rng);
        damage(&mut bytes, &mut rng);
        declined += usize::from(!agrees(&bytes, case % 3 == 0, &mut rng));
    }
    assert!(declined > 500, "{declined}");
}

#[test]
#[ignore = "needs the public photos in TCH_FEED_TEST_DATA"]
fn real_photos_equal_libjpeg_turbos_decode() {
    let data = std::env::var_os("TCH_FEED_TEST_DATA").expect("TCH_FEED_TEST_DATA is not set");
    let files = std::fs::read_dir(std::path::Path::new(&data).join("imagenet")).unwrap();
    let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    paths.sort();
    let mut rng = Rng::new(3);
    let mut taken = 0;
    for path in &paths {
        let bytes = std::fs::read(path).unwrap();
        taken += usize::from(agrees(&bytes, false, &mut rng) && agrees(&bytes, true, &mut rng));
    }
    // A few are progressive or CMYK.
    assert!(!is_supported() || taken > paths.len() * 9 / 10, "{taken} of {}", paths.len());
}
