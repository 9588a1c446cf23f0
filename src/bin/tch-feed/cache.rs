//! `tch-feed cache`: what the cache folder keeps.

use anyhow::Result;
use serde_json::{Value, json};
use tch_feed::KeptCache;

use crate::arguments::Cache;
use crate::output::print;

pub fn run(flags: &Cache) -> Result<()> {
    let caches = KeptCache::list(flags.cache_folder.as_deref());
    let bytes: u64 = caches.iter().map(|cache| cache.bytes).sum();
    let report = if flags.json {
        json!({ "bytes": bytes, "cleared": flags.clear, "caches": Vec::from_iter(caches.iter().map(as_json)) }).to_string()
    } else if caches.is_empty() {
        "nothing is kept".into()
    } else {
        let lines: String = caches.iter().map(as_line).collect();
        format!("{lines}{:>10.1} MiB  {}", mebibytes(bytes), if flags.clear { "removed" } else { "in all" })
    };
    if flags.clear {
        caches.into_iter().try_for_each(KeptCache::remove)?;
    }
    print(report)
}

fn as_line(cache: &KeptCache) -> String {
    let usage = match seconds_unused(cache) / (24 * 60 * 60) {
        _ if cache.is_in_use() => "in use".into(),
        0 => "used today".into(),
        1 => "used a day ago".into(),
        days => format!("used {days} days ago"),
    };
    format!("{:>10.1} MiB  {:<10}  {usage:<18}  {}\n", mebibytes(cache.bytes), contents(cache), cache.set)
}

fn as_json(cache: &KeptCache) -> Value {
    json!({
        "set": cache.set,
        "contents": contents(cache),
        "bytes": cache.bytes,
        "in_use": cache.is_in_use(),
        "seconds_unused": seconds_unused(cache),
        "folder": cache.folder().to_string_lossy(),
    })
}

fn contents(cache: &KeptCache) -> &'static str {
    if cache.is_downloaded { "downloaded" } else { "decoded" }
}

fn seconds_unused(cache: &KeptCache) -> u64 {
    cache.last_used.elapsed().unwrap_or_default().as_secs()
}

fn mebibytes(bytes: u64) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}
