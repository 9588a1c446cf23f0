//! Hands a target to libFuzzer.

use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;

use crate::targets::Target;

type Callback = extern "C" fn(*const u8, usize) -> c_int;

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        arguments: *mut *const *const c_char,
        callback: Callback,
    ) -> c_int;
}

static TARGET: OnceLock<Box<dyn Target>> = OnceLock::new();

extern "C" fn read(bytes: *const u8, len: usize) -> c_int {
    // SAFETY: libFuzzer lends `len` bytes for this call, and never a null pointer.
    let bytes = unsafe { std::slice::from_raw_parts(bytes, len) };
    if let Err(error) = TARGET.get().expect("it is set first").read(bytes) {
        assert_ne!(error.kind(), tch_feed::ErrorKind::Panic, "{error}");
    }
    0
}

pub fn run(target: Box<dyn Target>, flags: &[String]) {
    TARGET.get_or_init(|| target);
    let words = std::iter::once("fuzz").chain(flags.iter().map(String::as_str));
    let words: Vec<CString> = words.map(|word| CString::new(word).expect("an argument has no NUL")).collect();
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect();
    // SAFETY: these are a program's arguments as C has them, and they outlive the call.
    unsafe { LLVMFuzzerRunDriver(&mut (words.len() as c_int), &mut pointers.as_ptr(), read) };
}
