//! Aperio's RGB JPEG 2000 tiles, through OpenJPEG.

use std::ffi::c_void;
use std::io::Cursor;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

use openjpeg_sys as opj;

use crate::pixels::canvas::{Canvas, Rect, pixel};

type Input<'a> = Cursor<&'a [u8]>;

struct OpenJpeg {
    codec: *mut opj::opj_codec_t,
    stream: *mut opj::opj_stream_t,
    image: *mut opj::opj_image_t,
}

impl Drop for OpenJpeg {
    fn drop(&mut self) {
        // SAFETY: each pointer is null, which these functions accept, or ours to destroy.
        unsafe {
            opj::opj_image_destroy(self.image);
            opj::opj_stream_destroy(self.stream);
            opj::opj_destroy_codec(self.codec);
        }
    }
}

unsafe extern "C" fn read(buffer: *mut c_void, len: usize, input: *mut c_void) -> usize {
    // SAFETY: OpenJPEG passes back our cursor, and a buffer of `len` bytes that does not overlap it.
    unsafe {
        let input = &mut *input.cast::<Input>();
        let rest = input.get_ref().get(input.position() as usize..).unwrap_or_default();
        let count = rest.len().min(len);
        buffer.cast::<u8>().copy_from_nonoverlapping(rest.as_ptr(), count);
        input.set_position(input.position() + count as u64);
        if count == 0 { usize::MAX } else { count }
    }
}

unsafe extern "C" fn seek(position: i64, input: *mut c_void) -> i32 {
    // SAFETY: OpenJPEG passes back our cursor.
    let input = unsafe { &mut *input.cast::<Input>() };
    input.set_position(position as u64);
    i32::from(position as u64 <= input.get_ref().len() as u64)
}

unsafe extern "C" fn skip(count: i64, input: *mut c_void) -> i64 {
    // SAFETY: OpenJPEG passes back our cursor.
    let moved = unsafe { seek(((*input.cast::<Input>()).position() as i64).wrapping_add(count), input) };
    if moved == 1 { count } else { -1 }
}

/// Decodes the `wanted` area of a tile of that size, or all of it.
pub(super) fn decode(
    bytes: &[u8],
    (width, height): (usize, usize),
    wanted: Option<Rect>,
    out: &mut Canvas,
) -> Option<Rect> {
    let mut input = Cursor::new(bytes);
    let area = wanted.unwrap_or(Rect::sized(width, height));
    let succeeded = |status: i32| if status == 0 { None } else { Some(()) };
    // SAFETY: `input` outlives the decoder. Every call's status and every pointer is checked before
    // what depends on it, and a component's data has as many values as its size says.
    unsafe {
        let codec = opj::opj_create_decompress(opj::CODEC_FORMAT::OPJ_CODEC_J2K);
        let mut decoder =
            OpenJpeg { codec, stream: opj::opj_stream_create(bytes.len(), 1), image: null_mut() };
        let stream = decoder.stream;
        if codec.is_null() || stream.is_null() {
            return None;
        }
        opj::opj_stream_set_user_data(stream, (&raw mut input).cast(), None);
        opj::opj_stream_set_user_data_length(stream, bytes.len() as u64);
        opj::opj_stream_set_read_function(stream, Some(read));
        opj::opj_stream_set_seek_function(stream, Some(seek));
        opj::opj_stream_set_skip_function(stream, Some(skip));
        let mut parameters = MaybeUninit::zeroed();
        opj::opj_set_default_decoder_parameters(parameters.as_mut_ptr());
        succeeded(opj::opj_setup_decoder(codec, parameters.as_mut_ptr()))?;
        succeeded(opj::opj_read_header(stream, codec, &mut decoder.image))?;

        let image = decoder.image.as_ref()?;
        let corners = [image.x0, image.y0, image.x1, image.y1];
        if corners != [0, 0, width as u32, height as u32] || image.numcomps != 3 {
            return None;
        }
        if wanted.is_some() {
            let [left, top, right, bottom] =
                [area.x, area.y, area.x + area.width, area.y + area.height].map(|edge| edge as i32);
            succeeded(opj::opj_set_decode_area(codec, decoder.image, left, top, right, bottom))?;
        }
        succeeded(opj::opj_decode(codec, stream, decoder.image))?;
        if (*decoder.image).numcomps != 3 {
            return None;
        }
        let plane = |channel: usize| {
            let part = &*(*decoder.image).comps.add(channel);
            let plain = (part.w as usize, part.h as usize, part.dx, part.dy, part.prec, part.sgnd)
                == (area.width, area.height, 1, 1, 8, 0);
            (plain && !part.data.is_null())
                .then(|| std::slice::from_raw_parts(part.data, area.width * area.height))
        };
        let red = plane(0)?;
        let green = plane(1)?;
        let blue = plane(2)?;
        for (((to, &r), &g), &b) in
            out.reshape(area.width, area.height).iter_mut().zip(red).zip(green).zip(blue)
        {
            *to = pixel([r as u8, g as u8, b as u8]);
        }
    }
    Some(area)
}
