//! The `object_store` client of one bucket or host, and the runtime that its requests run on.

use std::sync::{Arc, OnceLock, mpsc};
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use crate::error::{Error, Result};
use crate::parallel;
use crate::storage::access::Access;
use crate::storage::url::Url;

pub(super) fn connect(url: &Url, access: &Access) -> object_store::Result<Arc<dyn ObjectStore>> {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(50),
        max_backoff: Duration::from_secs(2),
        base: 2.0,
    };
    let retry = RetryConfig { backoff, max_retries: 12, retry_timeout: access.timeout.saturating_mul(3) };
    let silence = format!("{}ms", access.timeout.as_millis());
    // A large range may take long, so it is silence that is timed.
    let mut options = vec![
        ("allow_http", "true"),
        ("timeout", "1h"),
        ("read_timeout", &silence),
        ("connect_timeout", &silence),
    ];
    if access.is_anonymous && !url.is_http() {
        options.push(("skip_signature", "true"));
    }
    if url.scheme == "az" && !url.query.is_empty() {
        options.push(("sas_token", url.query));
    }
    options.extend(access.options.iter().map(|(key, value)| (key.as_str(), value.as_str())));

    // The builders have the same methods, but no trait.
    macro_rules! build {
        ($builder:expr) => {{
            let mut builder = $builder.with_retry(retry);
            for (key, value) in options {
                builder = builder.with_config(key.to_lowercase().parse()?, value);
            }
            Ok(Arc::new(builder.build()?))
        }};
    }
    let Url { scheme, user, host, query, .. } = *url;
    match scheme {
        "s3" => build!(AmazonS3Builder::from_env().with_bucket_name(host)),
        "gs" => build!(GoogleCloudStorageBuilder::from_env().with_bucket_name(host)),
        "az" => build!(MicrosoftAzureBuilder::from_env().with_container_name(host)),
        _ => build!(HttpBuilder::new().with_url(format!("{scheme}://{user}{host}{query}"))),
    }
}

/// Waits for a request. Unlike `block_on`, this may be called from inside a user's own runtime.
pub(super) fn wait_for<T: Send + 'static>(request: impl Future<Output = T> + Send + 'static) -> Result<T> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    let start = || {
        let threads = parallel::cores().div_ceil(4).min(8);
        Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("tch-feed-network")
            .enable_all()
            .build()
    };
    let runtime = RUNTIME
        .get_or_init(start)
        .as_ref()
        .map_err(|e| Error::trouble(format!("the network threads could not be started: {e}")))?;
    let (answer, answered) = mpsc::sync_channel(1);
    runtime.spawn(async move { answer.send(request.await) });
    answered.recv().map_err(|_| Error::trouble("the request ended without an answer"))
}
