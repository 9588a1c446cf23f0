//! The user's cache folder. It holds the names, labels and bytes of data that others may not be allowed to read.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PRIVATE_FOLDER: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;

/// The folder for one kind of cached thing, in the folder that the user has given or else in the default one. It may
/// not exist yet, and is `None` for a user with no home.
pub(crate) fn subfolder(given: Option<&Path>, kind: &str) -> Option<PathBuf> {
    if let Some(given) = given {
        return Some(given.join(kind));
    }
    let named = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let folder = named.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("tch-feed").join(kind);
    // This folder is ours, unlike one that the user gives, so it is closed if it exists and is open to others.
    let _ = fs::set_permissions(&folder, Permissions::from_mode(PRIVATE_FOLDER));
    Some(folder)
}

pub(crate) fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(folder)
}

/// Opens a file to read and to append to. It makes the file and its folders if need be, for the user alone.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), make_private_folder)?;
    File::options().read(true).append(true).create(true).mode(PRIVATE_FILE).open(path)
}
