//! Hears every warning of libjpeg's. TurboJPEG passes on only the first, so a harmless one would hide
//! the damage after it.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};

use turbojpeg::raw;

/// Warnings after which the pixels are right, in files that cameras and editors really write.
const HARMLESS: [&str; 5] = [
    "extraneous bytes before marker",
    "unknown JFIF revision",
    "Invalid SOS parameters",
    "Unknown Adobe color transform",
    "bad ICC marker",
];
/// libjpeg's `JMSG_LENGTH_MAX`.
const LONGEST_MESSAGE: usize = 200;

/// The start of libjpeg's `jpeg_common_struct`.
#[repr(C)]
struct JpegCommon {
    errors: *mut ErrorManager,
}

/// The start of libjpeg's `jpeg_error_mgr`.
#[repr(C)]
struct ErrorManager {
    error_exit: *const c_void,
    emit_message: unsafe extern "C" fn(*mut JpegCommon, c_int),
    output_message: *const c_void,
    format_message: unsafe extern "C" fn(*mut JpegCommon, *mut c_char),
}

pub(super) struct Warning {
    pub text: String,
    pub is_harmless: bool,
}

thread_local!(static WORST: RefCell<Option<Warning>> = const { RefCell::new(None) });

/// Sends the handle's warnings to [`take`].
///
/// # Safety
/// The handle is alive, and was made with `TJINIT_TRANSFORM`. Such a handle begins with its
/// compressor, which shares one error manager with its decompressor.
pub(super) unsafe fn listen_to(handle: raw::tjhandle) {
    // SAFETY: as the caller promised.
    unsafe { (*(*handle.cast::<JpegCommon>()).errors).emit_message = hear };
}

/// The first harmful warning on this thread since the last call, or else a harmless one.
pub(super) fn take() -> Option<Warning> {
    WORST.take()
}

unsafe extern "C" fn hear(codec: *mut JpegCommon, level: c_int) {
    let is_trace = level >= 0;
    if is_trace || WORST.with_borrow(|worst| worst.as_ref().is_some_and(|worst| !worst.is_harmless)) {
        return;
    }
    let mut buffer: [c_char; LONGEST_MESSAGE] = [0; _];
    // SAFETY: libjpeg passes its own codec, and writes a C string that fits the buffer.
    let text = unsafe {
        ((*(*codec).errors).format_message)(codec, buffer.as_mut_ptr());
        CStr::from_ptr(buffer.as_ptr()).to_string_lossy().into_owned()
    };
    let is_harmless = HARMLESS.iter().any(|harmless| text.contains(harmless));
    WORST.set(Some(Warning { text, is_harmless }));
}
