//! How stores are reached, and where things are kept between runs.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// It is not `Debug`, so that its credentials cannot be printed.
#[derive(Clone)]
#[cfg_attr(not(feature = "object-store"), allow(dead_code))]
pub(crate) struct Access {
    pub is_anonymous: bool,
    /// Keys and values of `object_store`'s configuration, which may be credentials.
    pub options: Vec<(String, String)>,
    pub timeout: Duration,
    pub cache_folder: Option<PathBuf>,
    pub disk_cache_bytes: u64,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            is_anonymous: false,
            options: Vec::new(),
            timeout: Duration::from_secs(15),
            cache_folder: None,
            disk_cache_bytes: 0,
        }
    }
}

impl Access {
    /// The folder of one kind of cached thing, which may not exist yet. It is `None` for a user with no home.
    pub(crate) fn cache_folder(&self, kind: &str) -> Option<PathBuf> {
        if let Some(given) = &self.cache_folder {
            return Some(given.join(kind));
        }
        let named =
            std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder =
            named.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("tch-feed").join(kind);
        // This folder is ours, unlike one that the user gives, so it is closed if it exists and is open to others.
        let _ = fs::set_permissions(&folder, Permissions::from_mode(PRIVATE_FOLDER));
        Some(folder)
    }
}

/// A cache holds the names, labels and bytes of data that others may not be allowed to read.
const PRIVATE_FOLDER: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;

pub(super) fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(folder)
}

/// Opens a file of a cache to read and write. It makes the file and its folders if need be, for the user alone.
pub(crate) fn open_private(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), make_private_folder)?;
    File::options().read(true).write(true).create(true).truncate(false).mode(PRIVATE_FILE).open(path)
}
