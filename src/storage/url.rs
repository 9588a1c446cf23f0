//! URLs that stand where paths do.

use std::path::{Path, PathBuf};

const SCHEMES: [&str; 5] = ["s3", "gs", "az", "http", "https"];

#[cfg_attr(not(feature = "object-store"), allow(dead_code))]
pub(super) struct Url<'a> {
    pub scheme: &'a str,
    /// The user and password with their `@`, or nothing.
    pub user: &'a str,
    /// The bucket, or the host and port.
    pub host: &'a str,
    /// With no `/` at either end.
    pub key: &'a str,
    /// With its `?`, or nothing.
    pub query: &'a str,
}

impl<'a> Url<'a> {
    pub(super) fn of(path: &'a Path) -> Option<Self> {
        let bytes = path.as_os_str().as_encoded_bytes();
        let scheme = SCHEMES.into_iter().find(|scheme| {
            bytes.strip_prefix(scheme.as_bytes()).is_some_and(|rest| rest.starts_with(b"://"))
        })?;
        let rest = &path.to_str()?[scheme.len() + "://".len()..];
        // In a bucket's key a question mark is a character like any other.
        let query_start = rest.find('?').filter(|_| !matches!(scheme, "s3" | "gs"));
        let (rest, query) = rest.split_at(query_start.unwrap_or(rest.len()));
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let (user, host) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        Some(Self { scheme, user, host, key: key.trim_matches('/'), query })
    }

    /// What all objects of one store begin with.
    pub(super) fn base(&self) -> String {
        format!("{}://{}/", self.scheme, self.host)
    }

    pub(super) fn is_http(&self) -> bool {
        self.scheme.starts_with("http")
    }
}

pub(crate) fn is_url(path: &Path) -> bool {
    Url::of(path).is_some()
}

/// The path, or the URL without its password and query. Only this form is ever shown or stored.
pub(crate) fn without_secrets(path: &Path) -> PathBuf {
    Url::of(path).map_or(path.into(), |url| (url.base() + url.key).into())
}
