//! libjpeg-turbo, with cropped and downscaled decoding.

mod warnings;

use std::ffi::{CStr, c_int};

use turbojpeg::raw;

#[cfg(own_jpeg)]
use super::baseline;
use crate::error::{Error, Result};
use crate::pixels::canvas::{Canvas, Pixel, Rect, pixel};
#[cfg(own_jpeg)]
use crate::pixels::canvas::{rgb, rows::TakeRows};
use crate::pixels::jpeg::{self, JpegDecoder};

/// A progressive file with endless scans would take minutes.
const MOST_SCANS: c_int = 500;

/// A decoder for one stream. It is never reused, because it would lend its tables to a stream that
/// lacks them, and the pixels would then depend on which worker came by.
pub(crate) struct Turbo<'a> {
    handle: raw::tjhandle,
    bytes: &'a [u8],
    strict: bool,
    pub width: usize,
    pub height: usize,
    /// Whether to read the stream to its end, however little of it is wanted.
    pub checks_all: bool,
}

impl<'a> Turbo<'a> {
    /// Reads the header. When `strict`, every warning is an error, as it is in OpenSlide.
    pub(crate) fn open(bytes: &'a [u8], strict: bool) -> Result<Self> {
        // SAFETY: the function takes only a constant.
        let handle = unsafe { raw::tj3Init(raw::TJINIT_TJINIT_TRANSFORM as c_int) };
        if handle.is_null() {
            return Err(Error::trouble("there is no memory for a JPEG decoder"));
        }
        // SAFETY: the handle is alive, and of that kind.
        unsafe { warnings::listen_to(handle) };
        let mut turbo = Self { handle, bytes, strict, width: 0, height: 0, checks_all: false };
        // SAFETY: the handle is alive, and the length is that of `bytes`.
        turbo.check(unsafe {
            raw::tj3Set(handle, raw::TJPARAM_TJPARAM_SCANLIMIT as c_int, MOST_SCANS);
            raw::tj3Set(handle, raw::TJPARAM_TJPARAM_SAVEMARKERS as c_int, 0);
            raw::tj3DecompressHeader(handle, bytes.as_ptr(), bytes.len() as _)
        })?;
        let [width, height] =
            [raw::TJPARAM_TJPARAM_JPEGWIDTH, raw::TJPARAM_TJPARAM_JPEGHEIGHT].map(|p| turbo.get(p));
        if width < 1 || height < 1 {
            return Err(Error::data("the JPEG data holds no image"));
        }
        turbo.width = width as usize;
        turbo.height = height as usize;
        Ok(turbo)
    }

    fn get(&self, parameter: raw::TJPARAM) -> c_int {
        // SAFETY: the handle is alive.
        unsafe { raw::tj3Get(self.handle, parameter as c_int) }
    }

    fn check(&self, status: c_int) -> Result<()> {
        let warning = warnings::take().filter(|warning| self.strict || !warning.is_harmless);
        let message = match warning {
            _ if status != 0 => self.last_error(),
            Some(warning) => warning.text,
            None => return Ok(()),
        };
        if message.contains("Insufficient memory") || message.contains("Memory allocation failure") {
            return Err(Error::trouble("there is no memory to decode the JPEG data"));
        }
        let cause =
            message.rsplit("(): ").next().unwrap_or_default().trim_start_matches("Corrupt JPEG data: ");
        Err(Error::data(format!("the JPEG data cannot be decoded: {}", cause.replace('\n', " "))))
    }

    fn last_error(&self) -> String {
        // SAFETY: the handle is alive, and its message is a C string.
        unsafe { CStr::from_ptr(raw::tj3GetErrorStr(self.handle)) }.to_string_lossy().into_owned()
    }

    /// Whether the stream is taken to be YCbCr, RGB or neither.
    #[cfg(any(feature = "slides", own_jpeg))]
    pub(crate) fn is_ycbcr(&self) -> Option<bool> {
        match self.get(raw::TJPARAM_TJPARAM_COLORSPACE) as raw::TJCS {
            raw::TJCS_TJCS_YCbCr => Some(true),
            raw::TJCS_TJCS_RGB => Some(false),
            _ => None,
        }
    }

    /// A lossless stream has no DCT blocks to scale or skip.
    pub(crate) fn has_blocks(&self) -> bool {
        self.get(raw::TJPARAM_TJPARAM_LOSSLESS) == 0
    }

    /// The area to decode so that `wanted` comes out as in a full decode: chroma upsampling needs
    /// two more pixels on each side, and the left edge must be that of a block.
    fn widen(&self, wanted: Rect, whole: Rect, shrink: usize) -> Rect {
        let is_progressive = self.get(raw::TJPARAM_TJPARAM_PROGRESSIVE) != 0;
        if !self.has_blocks() || (is_progressive && !jpeg::has_all_low_frequencies(self.bytes)) {
            return whole;
        }
        let block = match self.get(raw::TJPARAM_TJPARAM_SUBSAMP) {
            raw::TJSAMP_TJSAMP_444 | raw::TJSAMP_TJSAMP_GRAY => 8,
            raw::TJSAMP_TJSAMP_422 | raw::TJSAMP_TJSAMP_420 => 16,
            _ => return whole,
        };
        // libjpeg upsamples a very narrow strip in another way.
        let right = (wanted.x + wanted.width + 2).max(8).min(whole.width);
        let left = wanted.x.saturating_sub(2).min(right.saturating_sub(8));
        let x = left - left % (block / shrink);
        Rect { x, width: right - x, ..wanted }
    }

    #[cfg(own_jpeg)]
    fn request(&self, shrink: usize, wanted: Rect) -> baseline::DecodeOptions {
        let &Self { checks_all, .. } = self;
        baseline::DecodeOptions { ycbcr: self.is_ycbcr() == Some(true), shrink, wanted, checks_all }
    }

    /// Gives `take` the rows of at least the `wanted` area, if our own decoder takes the stream. Returns whether it
    /// did.
    #[cfg(own_jpeg)]
    pub(crate) fn decode_rows(&self, shrink: usize, wanted: Rect, take: TakeRows) -> bool {
        let request = self.request(shrink, wanted);
        baseline::is_preferred()
            && baseline::decode_rows(self.bytes, request, |mut rows| take(&mut rows)).is_some()
    }

    /// The bytes of its [`baseline::Recoded`] form, if it is sound and has one.
    #[cfg(own_jpeg)]
    pub(crate) fn recode(&self) -> Option<Vec<u8>> {
        let ycbcr = self.is_ycbcr() == Some(true);
        if self.get(raw::TJPARAM_TJPARAM_PROGRESSIVE) == 0 {
            return baseline::recode(self.bytes, ycbcr);
        }
        if !baseline::is_supported() || !jpeg::has_all_low_frequencies(self.bytes) {
            return None;
        }
        let recoded =
            baseline::recode(&Turbo::open(self.bytes, self.strict).ok()?.into_baseline().ok()?, ycbcr)?;
        // A damaged stream may have coefficients that no baseline one can hold, and libjpeg writes them with no warning.
        self.has_pixels_of(&baseline::Recoded::new(&recoded)?).then_some(recoded)
    }

    #[cfg(own_jpeg)]
    fn has_pixels_of(&self, recoded: &baseline::Recoded) -> bool {
        let (mut own, mut other) = <(Canvas, Canvas)>::default();
        let Ok(whole) = self.decode(JpegDecoder::Library, 1, None, &mut own) else { return false };
        let is_decoded =
            baseline::decode_recoded(recoded, whole, |rows| rows.into_canvas(&mut other)).is_some();
        is_decoded && own.pixels().iter().zip(other.pixels()).all(|(&own, &other)| rgb(own) == rgb(other))
    }

    /// The same coefficients as a baseline stream.
    #[cfg(own_jpeg)]
    fn into_baseline(self) -> Result<Vec<u8>> {
        let mut data = std::ptr::null_mut();
        let mut len = 0;
        // SAFETY: the handle is alive, and the length is that of `bytes`. A transform of all zeros changes nothing. The
        // library allocates the output, which has `len` bytes if it succeeds.
        unsafe {
            let unchanged: raw::tjtransform = std::mem::zeroed();
            raw::tj3Set(self.handle, raw::TJPARAM_TJPARAM_PROGRESSIVE as c_int, 0);
            raw::tj3Set(self.handle, raw::TJPARAM_TJPARAM_ARITHMETIC as c_int, 0);
            let input = self.bytes;
            let status = raw::tj3Transform(
                self.handle,
                input.as_ptr(),
                input.len() as _,
                1,
                &mut data,
                &mut len,
                &unchanged,
            );
            let outcome =
                self.check(status).map(|()| std::slice::from_raw_parts(data, len as usize).to_vec());
            raw::tj3Free(data.cast());
            outcome
        }
    }

    /// Decodes at `1 / shrink` of the size (1, 2, 4 or 8), at least the `wanted` area of the shrunk
    /// image. Returns the area that `out` holds.
    #[cfg_attr(not(own_jpeg), allow(unused_variables))]
    pub(crate) fn decode(
        &self,
        choice: JpegDecoder,
        shrink: usize,
        wanted: Option<Rect>,
        out: &mut Canvas,
    ) -> Result<Rect> {
        let whole = Rect::sized(self.width.div_ceil(shrink), self.height.div_ceil(shrink));
        #[cfg(own_jpeg)]
        if choice == JpegDecoder::Own
            && baseline::is_preferred()
            && let Some(held) =
                baseline::decode(self.bytes, self.request(shrink, wanted.unwrap_or(whole)), out)
        {
            return Ok(held);
        }
        assert!(matches!(shrink, 1 | 2 | 4 | 8) && (shrink == 1 || self.has_blocks()));
        let area =
            wanted.filter(|_| !self.checks_all).map_or(whole, |wanted| self.widen(wanted, whole, shrink));
        assert!(area.width > 0 && area.height > 0);
        if area != whole {
            match self.decode_area(shrink, Some(area), area, out) {
                // Some unusual sampling factors have other blocks than their name says.
                Err(error) if error.to_string().contains("Unexplained mismatch") => {}
                outcome => return outcome.map(|()| area),
            }
        }
        self.decode_area(shrink, None, whole, out).map(|()| whole)
    }

    fn decode_area(&self, shrink: usize, crop: Option<Rect>, area: Rect, out: &mut Canvas) -> Result<()> {
        let Rect { x, y, width, height } = crop.unwrap_or(Rect::sized(0, 0));
        let region = raw::tjregion { x: x as c_int, y: y as c_int, w: width as c_int, h: height as c_int };
        let space = self.get(raw::TJPARAM_TJPARAM_COLORSPACE) as raw::TJCS;
        let inks = matches!(space, raw::TJCS_TJCS_CMYK | raw::TJCS_TJCS_YCCK);
        let format = if inks { raw::TJPF_TJPF_CMYK } else { raw::TJPF_TJPF_RGBX };
        let pixels = out.reshape(area.width, area.height);
        let scale = raw::tjscalingfactor { num: 1, denom: shrink as c_int };
        let pitch = (area.width * size_of::<Pixel>()) as c_int;
        // SAFETY: the handle is alive. The scale and region were accepted for the header of these
        // same bytes, so the decoder writes `area.width * area.height` pixels of four bytes.
        unsafe {
            self.check(raw::tj3SetScalingFactor(self.handle, scale))?;
            self.check(raw::tj3SetCroppingRegion(self.handle, region))?;
            self.check(raw::tj3Decompress8(
                self.handle,
                self.bytes.as_ptr(),
                self.bytes.len() as _,
                pixels.as_mut_ptr().cast(),
                pitch,
                format as c_int,
            ))?;
        }
        if inks {
            for value in pixels {
                let [c, m, y, k] = value.to_le_bytes().map(u32::from);
                *value = pixel([c, m, y].map(|ink| ((ink * k + 127) / 255) as u8));
            }
        }
        Ok(())
    }
}

impl Drop for Turbo<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle came from `tj3Init`, and is destroyed once.
        unsafe { raw::tj3Destroy(self.handle) }
    }
}
