//! Opening a slide in OpenSlide, and saying why that failed.

use std::ffi::c_void;
use std::io::Read;
use std::path::Path;
use std::sync::Once;

use openslide_rs::OpenSlide;

use super::direct::SlideTiff;
use crate::error::{Error, Result};
use crate::storage::{self, has_extension};

/// The version of the OpenSlide library in use.
pub fn openslide_version() -> String {
    OpenSlide::version().unwrap_or_else(|error| error.to_string())
}

pub(super) fn open_handle(path: &Path) -> Result<OpenSlide> {
    storage::open(path)?;
    storage::require_room_for_descriptors(path)?;
    silence_libtiff();
    OpenSlide::new(path).map_err(|error| {
        let cause = error.to_string().replace(&*path.to_string_lossy(), "");
        let cause = cause.trim_end_matches([' ', ':']);
        let explanation = cause.contains("Unsupported file format").then(|| why_unsupported(path)).flatten();
        failure(path, format!("OpenSlide cannot open it: {}", explanation.as_deref().unwrap_or(cause)))
    })
}

/// Decides whether an error of OpenSlide's is the slide's fault, which may be skipped, or the machine's. OpenSlide
/// gives only a text, and when descriptors run out that text may blame the slide.
pub(super) fn failure(path: &Path, message: String) -> Error {
    const TROUBLE: [&str; 4] =
        ["Too many open files", "Cannot allocate memory", "Input/output error", "Stale file handle"];
    if TROUBLE.iter().any(|cause| message.contains(cause)) {
        return Error::trouble(message).at(path);
    }
    storage::check_spare_descriptors(path).err().unwrap_or_else(|| Error::data(message).at(path))
}

/// libtiff prints what it finds odd, for each tile and with no file's name. Real faults also reach us as
/// errors of OpenSlide, so nothing is lost.
fn silence_libtiff() {
    type SetHandler = Option<unsafe extern "C" fn(*const c_void) -> *const c_void>;
    static SILENCED: Once = Once::new();
    SILENCED.call_once(|| {
        for name in [c"TIFFSetWarningHandler", c"TIFFSetErrorHandler"] {
            // SAFETY: libtiff's functions of these names take a pointer, and null stands for no handler.
            unsafe {
                let symbol = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
                if let Some(set) = std::mem::transmute::<*mut c_void, SetHandler>(symbol) {
                    set(std::ptr::null());
                }
            }
        }
    });
}

/// The cause and the cure, where OpenSlide says only that it does not know the format.
fn why_unsupported(path: &Path) -> Option<String> {
    const CONVERT: &str =
        "make a slide of it with: vips tiffsave IN OUT.tif --tile --pyramid --compression jpeg";
    const COPY_AGAIN: &str = "copy or download it again";
    let (file, len) = storage::open(path).ok()?;
    let mut head = Vec::new();
    (&file).take(512).read_to_end(&mut head).ok()?;
    let version = openslide_version();
    let starts_with = |signatures: &[&[u8]]| signatures.iter().any(|signature| head.starts_with(signature));
    let is_dicom = head.get(128..132) == Some(b"DICM");
    Some(if len == 0 {
        format!("the file is empty; {COPY_AGAIN}")
    } else if starts_with(&[b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"]) {
        match SlideTiff::read(&file).is_tiled() {
            Some(false) => format!("the file is a TIFF in strips, not tiles; {CONVERT}"),
            Some(true) => format!(
                "the file is a tiled TIFF of a kind that OpenSlide {version} does not know; {CONVERT}"
            ),
            None => format!("the file is a TIFF that is cut short or damaged; {COPY_AGAIN}"),
        }
    } else if starts_with(&[b"\xFF\xD8\xFF", b"\x89PNG"]) && !has_extension(path, &["mrxs"]) {
        format!("the file is an ordinary image; {CONVERT}")
    } else if has_extension(path, &["mrxs"]) {
        format!(
            "a MIRAX slide needs its folder {} with Slidedat.ini beside it",
            path.with_extension("").display()
        )
    } else if is_dicom && version.starts_with("3.") {
        format!("the file is DICOM, which needs OpenSlide 4, but this is {version}")
    } else if is_dicom {
        "the file is DICOM, but no whole-slide image".into()
    } else if starts_with(&[b"ZISRAWFILE"]) {
        format!("the file is Zeiss CZI, which OpenSlide {version} does not read; export it as a tiled TIFF")
    } else if let Some(what) = storage::identify(&head) {
        format!("the file is {what}, not a slide")
    } else {
        format!(
            "the file is in no format that OpenSlide {version} knows; if it is a slide, export it as a tiled TIFF"
        )
    })
}
