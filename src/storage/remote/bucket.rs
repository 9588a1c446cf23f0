//! The objects of one bucket or host.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::TryStreamExt;
use object_store::path::Path as ObjectKey;
use object_store::{GetOptions, ObjectMeta, ObjectStore};

use super::client::{connect, wait_for};
use super::disk_cache::DiskCache;
use super::recycled::Recycler;
use crate::cache::Key;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::logging::warning;
use crate::random::hash_bytes;
use crate::storage::access::Access;
use crate::storage::listing::contents::{Contents, is_clutter};
use crate::storage::stamp::{Basis, Stamp, changed};
use crate::storage::url::Url;
use crate::sync::lock;

pub(crate) struct Remote {
    store: Arc<dyn ObjectStore>,
    base: String,
    is_http: bool,
    cache: Option<DiskCache>,
    has_warned_of_no_version: Once,
    /// Each object as it was first seen, by the hash of its key.
    seen: Mutex<HashMap<u64, Stamp>>,
    /// When a request last used up its retries, and why. For a while after that, others fail at once,
    /// since each of a batch's would take as long.
    outage: Mutex<Option<(Instant, String)>>,
    timeout: Duration,
    buffers: Recycler,
}

impl Remote {
    pub(crate) fn connect(url: &Url, access: &Access) -> Result<Self> {
        Ok(Self {
            store: connect(url, access).map_err(|e| Error::settings(describe(&e)))?,
            base: url.base(),
            is_http: url.is_http(),
            cache: DiskCache::open(url, access)?,
            has_warned_of_no_version: Once::new(),
            seen: Mutex::default(),
            outage: Mutex::default(),
            timeout: access.timeout,
            buffers: Recycler::default(),
        })
    }

    fn key(&self, path: &Path) -> Result<ObjectKey> {
        let text = Url::of(path).map_or("", |url| url.key);
        let key = if self.is_http { ObjectKey::from_url_path(text) } else { ObjectKey::parse(text) };
        key.map_err(|e| Error::data(format!("this is no key of an object: {e}")).at(path))
    }

    fn request<T, F>(&self, path: &Path, request: impl Fn(Arc<dyn ObjectStore>, ObjectKey) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        if let Some((_, cause)) =
            lock(&self.outage).as_ref().filter(|(since, _)| since.elapsed() < self.timeout)
        {
            return Err(Error::trouble(cause).at(path));
        }
        let started = Instant::now();
        let attempt = || wait_for(request(self.store.clone(), self.key(path)?));
        let mut outcome = attempt()?;
        // The client retries everything but a listing whose answer breaks off.
        for pause in [50, 200, 800, 2000].map(Duration::from_millis) {
            let broke_off =
                outcome.as_ref().is_err_and(|error| error.to_string().contains("list response body"));
            if broke_off && started.elapsed() < 3 * self.timeout {
                std::thread::sleep(pause);
                outcome = attempt()?;
            }
        }
        outcome.map_err(|error| match error {
            object_store::Error::NotFound { .. } => {
                Error::io(path, io::Error::new(io::ErrorKind::NotFound, "there is no such object"))
            }
            object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => {
                let hint =
                    message!("check the credentials, or for a public bucket {}", Setting::Anonymous.set());
                Error::trouble("the store refuses access").at(path).hint(hint)
            }
            other => {
                let cause = format!("the store cannot be read: {}", describe(&other));
                let was_retried = started.elapsed() > Duration::from_secs(1);
                if was_retried {
                    *lock(&self.outage) = Some((Instant::now(), cause.clone()));
                }
                Error::trouble(cause).at(path)
            }
        })
    }

    /// Notes what the store says of an object, and gives what it said first.
    fn first_seen(&self, meta: &ObjectMeta) -> Stamp {
        *lock(&self.seen).entry(hash_bytes(meta.location.as_ref().as_bytes())).or_insert(self.stamp_of(meta))
    }

    fn seen(&self, path: &Path) -> Result<Option<Stamp>> {
        let hash = hash_bytes(self.key(path)?.as_ref().as_bytes());
        Ok(lock(&self.seen).get(&hash).copied())
    }

    pub(crate) fn stamp(&self, path: &Path) -> Result<Stamp> {
        if let Some(stamp) = self.seen(path)? {
            return Ok(stamp);
        }
        let ask = |range: Option<Range<u64>>| {
            let options =
                GetOptions { head: range.is_none(), range: range.map(Into::into), ..GetOptions::default() };
            self.request(path, |store, key| {
                let options = options.clone();
                async move { Ok(store.get_opts(&key, options).await?.meta) }
            })
        };
        // A presigned URL allows no HEAD, and a simple server knows no ranges.
        let meta = match ask(self.is_http.then_some(0..1)) {
            Err(error) if self.is_http && !error.is_skippable() => ask(None).map_err(|_| error)?,
            outcome => outcome?,
        };
        Ok(self.first_seen(&meta))
    }

    pub(crate) fn contents(&self, folder: &Path) -> Result<Contents> {
        if self.is_http {
            return Err(Error::data("HTTP cannot list a folder")
                .at(folder)
                .hint("give a file, a pattern such as {000..146}.tar, or a list"));
        }
        let listed =
            self.request(folder, |store, key| async move { store.list_with_delimiter(Some(&key)).await })?;
        let path = |key: &ObjectKey| {
            let is_wanted = key.filename().is_some_and(|name| !is_clutter(name.as_bytes()));
            Some(PathBuf::from(format!("{}{key}", self.base))).filter(|path| is_wanted && path != folder)
        };
        let mut contents = Contents {
            folders: listed.common_prefixes.iter().filter_map(path).collect(),
            ..Contents::default()
        };
        contents.folders.sort();
        for meta in &listed.objects {
            self.first_seen(meta);
            contents.files.extend(path(&meta.location));
        }
        Ok(contents)
    }

    /// A whole object of at most `limit` bytes.
    pub(crate) fn read(&self, path: &Path, limit: u64) -> Result<Bytes> {
        // Asking for the stamp of an object that was not listed costs less than its bytes.
        let seen = if self.cache.is_some() { Some(self.stamp(path)?) } else { self.seen(path)? };
        if let Some(bytes) = seen.and_then(|stamp| self.cached(path, stamp, &(0..stamp.len))) {
            return Ok(bytes);
        }
        let (stamp, bytes) =
            self.get(path, None, limit).map_err(|e| if seen.is_some() { gone(path, e) } else { e })?;
        let too_large =
            || Error::data(format!("the object has {} bytes, over the limit of {limit}", stamp.len)).at(path);
        self.keep(path, stamp, &(0..stamp.len), bytes.ok_or_else(too_large)?)
    }

    pub(crate) fn read_range(&self, path: &Path, stamp: Stamp, range: Range<u64>) -> Result<Bytes> {
        if let Some(bytes) = self.cached(path, stamp, &range) {
            return Ok(bytes);
        }
        self.keep(path, stamp, &range, self.fetch_range(path, range.clone())?)
    }

    /// From the store itself, and never from the cache.
    pub(crate) fn fetch_range(&self, path: &Path, range: Range<u64>) -> Result<Bytes> {
        let (_, bytes) = self.get(path, Some(range), u64::MAX).map_err(|e| gone(path, e))?;
        Ok(bytes.unwrap_or_default())
    }

    /// The bytes are `None` if the object is over the limit.
    fn get(&self, path: &Path, range: Option<Range<u64>>, limit: u64) -> Result<(Stamp, Option<Bytes>)> {
        let options = GetOptions { range: range.map(Into::into), ..GetOptions::default() };
        let (meta, bytes) = self.request(path, |store, key| {
            let options = options.clone();
            let buffers = self.buffers.clone();
            async move {
                let answer = store.get_opts(&key, options).await?;
                let meta = answer.meta.clone();
                if meta.size > limit {
                    return Ok((meta, None));
                }
                let mut buffer = buffers.take((answer.range.end - answer.range.start) as usize);
                let mut pieces = answer.into_stream();
                while let Some(piece) = pieces.try_next().await? {
                    buffer.bytes.extend_from_slice(&piece);
                }
                Ok((meta, Some(Bytes::from_owner(buffer))))
            }
        })?;
        let stamp = self.first_seen(&meta);
        if stamp.is_same(self.stamp_of(&meta)) { Ok((stamp, bytes)) } else { Err(changed(path)) }
    }

    fn cached(&self, path: &Path, stamp: Stamp, range: &Range<u64>) -> Option<Bytes> {
        self.cache_for(path, stamp)?.get(cache_key(path, stamp, range))
    }

    fn cache_for(&self, path: &Path, stamp: Stamp) -> Option<&DiskCache> {
        let cache = self.cache.as_ref()?;
        if stamp.basis == Basis::Nothing {
            self.has_warned_of_no_version.call_once(|| {
                warning!(
                    "{}: the server gives no ETag or Last-Modified by which a change would show, so such objects cannot be cached",
                    path.display()
                )
            });
            return None;
        }
        Some(cache)
    }

    fn keep(&self, path: &Path, stamp: Stamp, range: &Range<u64>, bytes: Bytes) -> Result<Bytes> {
        if bytes.len() as u64 != range.end - range.start {
            return Err(Error::trouble(format!(
                "the store sent {} bytes for the range {range:?}",
                bytes.len()
            ))
            .at(path));
        }
        if let Some(cache) = self.cache_for(path, stamp) {
            cache.offer(cache_key(path, stamp, range), &bytes);
        }
        Ok(bytes)
    }

    fn stamp_of(&self, meta: &ObjectMeta) -> Stamp {
        // The client gives 0 where the server gives no time.
        let modified = meta.last_modified.timestamp();
        // A listing and an answer may quote one tag differently.
        let tag = meta
            .e_tag
            .as_ref()
            .map(|tag| hash_bytes(tag.trim_start_matches("W/").trim_matches('"').as_bytes()));
        let basis = match tag {
            Some(_) if !self.is_http => Basis::Bytes,
            Some(_) => Basis::WebTag,
            None if modified == 0 => Basis::Nothing,
            None => Basis::Time,
        };
        Stamp { len: meta.size, version: tag.unwrap_or(modified as u64), modified, basis, content: None }
    }
}

fn cache_key(path: &Path, stamp: Stamp, range: &Range<u64>) -> Key {
    stamp.key(path).and_numbers(&[range.start, range.end])
}

/// An object that was there and is missing now is no bad sample.
fn gone(path: &Path, error: Error) -> Error {
    if error.is_skippable() { changed(path) } else { error }
}

/// The client's error without its URLs. Of the server's answer it keeps only the status and the name of
/// the error, since the rest may repeat the request's credentials.
fn describe(error: &object_store::Error) -> String {
    let text = error.to_string();
    if let Some((_, answer)) = text.split_once("Server returned ") {
        let status = answer.strip_prefix("non-2xx status code: ").and_then(|rest| rest.split(':').next());
        let name = answer.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
        let name = name.filter(|name| name.chars().all(|letter| letter.is_ascii_alphabetic()));
        let name = name.map_or(String::new(), |name| format!(" ({name})"));
        return format!("it answers {}{name}", status.unwrap_or("with an error"));
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    let innermost = causes.last().map(ToString::to_string).filter(|cause| !text.contains(cause.as_str()));
    let mut text = text.split(['<', '{', '\n']).next().unwrap_or_default().to_owned();
    text.extend(innermost.map(|cause| format!(" ({cause})")));
    let words: Vec<_> =
        text.split_whitespace().filter(|word| !word.contains("://") && !word.contains('?')).collect();
    words.join(" ")
}
