//! How much memory the process may still take.

use std::fs;

use crate::error::{Result, require};

/// Fails unless so many more bytes can be had. `what` is the subject of the message.
pub(crate) fn check_room(what: &str, bytes: usize) -> Result<()> {
    let room = room();
    require!(
        bytes <= room,
        "{what} would take {} MiB of memory, but {} MiB are free",
        bytes >> 20,
        room >> 20
    );
    Ok(())
}

pub(crate) fn room() -> usize {
    let rooms = [
        free_on_machine(),
        free_in_control_group(),
        free_under("Max data size", "VmData:"),
        free_under("Max address space", "VmSize:"),
    ];
    rooms.into_iter().flatten().min().unwrap_or(isize::MAX as usize)
}

/// The length of a mapping that could hold all of the machine's memory. It is `None` where addresses are rationed.
pub(crate) fn mappable() -> Option<usize> {
    let is_rationed = number("/proc/self/limits", "Max address space").is_some();
    number("/proc/meminfo", "MemTotal:").filter(|_| !is_rationed).map(|kibibytes| kibibytes << 10)
}

/// `ulimit`'s limit on a file's size, which holds for files in memory too.
pub(crate) fn largest_file() -> u64 {
    number("/proc/self/limits", "Max file size").map_or(u64::MAX, |bytes| bytes as u64)
}

/// The number that follows `name` at the start of a line.
fn number(file: &str, name: &str) -> Option<usize> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

fn free_on_machine() -> Option<usize> {
    Some((number("/proc/meminfo", "MemAvailable:")? + number("/proc/meminfo", "SwapFree:")?) << 10)
}

/// Containers and job schedulers set this limit, on the process's group or on one above it.
fn free_in_control_group() -> Option<usize> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let version_1 = groups
        .lines()
        .find_map(|line| Some(("/memory", line.split_once(":memory:")?.1, "memory.limit_in_bytes")));
    let version_2 = groups.lines().find_map(|line| Some(("", line.strip_prefix("0::")?, "memory.max")));
    let (mount, group, file) = version_1.or(version_2)?;
    let limit =
        |group: &std::path::Path| number(&format!("/sys/fs/cgroup{mount}{}/{file}", group.display()), "");
    let lowest = std::path::Path::new(group).ancestors().filter_map(limit).min()?;
    Some(lowest.saturating_sub(number("/proc/self/status", "RssAnon:")? << 10))
}

/// What is left of one of `ulimit`'s limits.
fn free_under(limit: &str, usage: &str) -> Option<usize> {
    Some(number("/proc/self/limits", limit)?.saturating_sub(number("/proc/self/status", usage)? << 10))
}
