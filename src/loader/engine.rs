//! What all runs of a loader share.

use std::sync::Arc;

use super::clock::Clock;
use super::schedule::Schedule;
use super::settings::Settings;
use crate::device::{Buffers, Uploader};

pub(super) struct Engine {
    pub schedule: Arc<dyn Schedule>,
    pub settings: Settings,
    pub buffers: Buffers,
    pub uploader: Uploader,
    pub clock: Arc<Clock>,
}
