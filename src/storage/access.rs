//! How stores are reached, and where things are kept between runs.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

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
    /// It is `None` for a user with no home.
    pub(crate) fn cache_folder(&self) -> Option<PathBuf> {
        let usual =
            std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        self.cache_folder
            .clone()
            .or_else(|| Some(usual.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("tch-feed")))
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("is_anonymous", &self.is_anonymous).finish_non_exhaustive()
    }
}
