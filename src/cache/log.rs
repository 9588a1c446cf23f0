//! The two files of a cache, and what this process has read of their index.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, IoSlice, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, RwLock};

use bytes::Bytes;

use super::key::Key;
use crate::sync::{lock, read, write};

/// An entry begins at a multiple of this many bytes, so that mapped pixels are aligned.
const ALIGNMENT: usize = 64;
/// The bytes of the index for one key: the key, and then its entry's offset, length and checksum.
const RECORD: usize = 32;

/// Both are open to read and to append to.
pub(super) struct Files {
    pub index: File,
    pub entries: File,
}

#[derive(Clone, Copy, PartialEq)]
struct Place {
    offset: u64,
    len: u32,
    checksum: u32,
}

impl Place {
    fn record(self, key: Key) -> Vec<u8> {
        [&key.0[..], &self.offset.to_le_bytes(), &self.len.to_le_bytes(), &self.checksum.to_le_bytes()]
            .concat()
    }

    fn of_record(record: &[u8; RECORD]) -> (Key, Self) {
        let [key, place]: [[u8; 16]; 2] = bytemuck::cast(*record);
        let [offset, rest]: [u64; 2] = bytemuck::cast(place);
        (Key(key), Self { offset, len: rest as u32, checksum: (rest >> 32) as u32 })
    }
}

#[derive(Default)]
struct Index {
    /// With whether this process has seen that the mapped bytes have their checksum.
    places: HashMap<Key, (Place, AtomicBool)>,
    /// How much of the file has been read.
    len: u64,
}

pub(super) struct Log {
    pub files: Files,
    /// The start of the entries, if their file can neither shrink nor be changed from outside. Any other are copied
    /// out, since reading the mapping of a file that was cut would kill the process.
    mapped: Bytes,
    index: RwLock<Index>,
    /// An append tells where it went by the file's position, which the threads share.
    appending: Mutex<()>,
}

impl Log {
    pub(super) fn new(files: Files, mapped: Bytes) -> Self {
        Self { files, mapped, index: RwLock::default(), appending: Mutex::default() }
    }

    /// The size of both files.
    pub(super) fn bytes(&self) -> u64 {
        len_of(&self.files.entries) + len_of(&self.files.index)
    }

    /// What an entry of this length adds to that, under so many keys.
    pub(super) fn cost(len: usize, keys: usize) -> u64 {
        (len.next_multiple_of(ALIGNMENT) + keys * RECORD) as u64
    }

    pub(super) fn get(&self, key: Key) -> Option<Bytes> {
        self.get_known(key).or_else(|| {
            self.read_new_records();
            self.get_known(key)
        })
    }

    fn get_known(&self, key: Key) -> Option<Bytes> {
        let known = |(place, is_checked): &(Place, AtomicBool)| (*place, is_checked.load(Relaxed));
        let (place, is_checked) = read(&self.index).places.get(&key).map(known)?;
        if is_checked {
            return self.view(place);
        }
        let is_within = place.offset.checked_add(place.len.into())? <= len_of(&self.files.entries);
        let view = self.view(place).filter(|_| is_within);
        let is_mapped = view.is_some();
        let bytes = view.or_else(|| is_within.then(|| self.copy(place))?);
        let Some(bytes) = bytes.filter(|bytes| checksum_of(&[bytes]) == place.checksum) else {
            self.forget(key, place);
            return None;
        };
        if is_mapped {
            self.note_checked(key, place);
        }
        Some(bytes)
    }

    /// The entry must be mapped.
    fn note_checked(&self, key: Key, place: Place) {
        if let Some((_, is_checked)) = read(&self.index).places.get(&key).filter(|known| known.0 == place) {
            is_checked.store(true, Relaxed);
        }
    }

    fn view(&self, place: Place) -> Option<Bytes> {
        let range = place.offset as usize..place.offset as usize + place.len as usize;
        let is_mapped = range.end <= self.mapped.len() && range.start.is_multiple_of(ALIGNMENT);
        is_mapped.then(|| self.mapped.slice(range))
    }

    fn copy(&self, place: Place) -> Option<Bytes> {
        let mut bytes: Vec<u8> = bytemuck::try_zeroed_vec(place.len as usize).ok()?;
        self.files.entries.read_exact_at(&mut bytes, place.offset).ok()?;
        Some(bytes.into())
    }

    /// Drops a damaged entry, unless another has taken its place meanwhile.
    fn forget(&self, key: Key, damaged: Place) {
        let places = &mut write(&self.index).places;
        if places.get(&key).is_some_and(|known| known.0 == damaged) {
            places.remove(&key);
        }
    }

    /// Takes in what any process has added to the index. Of two records for one key, the later counts.
    fn read_new_records(&self) {
        let len = len_of(&self.files.index) / RECORD as u64 * RECORD as u64;
        if read(&self.index).len == len {
            return;
        }
        let mut index = write(&self.index);
        // Only a file that was cut is shorter than it was. Reading a record again does no harm.
        index.len = index.len.min(len);
        let mut buffer = [0; 256 * RECORD];
        while index.len < len {
            let count = (len - index.len).min(buffer.len() as u64);
            let records = &mut buffer[..count as usize];
            if self.files.index.read_exact_at(records, index.len).is_err() {
                return;
            }
            let places = records.as_chunks().0.iter().map(Place::of_record);
            index.places.extend(places.map(|(key, place)| (key, (place, false.into()))));
            index.len += count;
        }
    }

    /// Frees the room of the entries after the last that the index knows, as when that was lost. If another process
    /// appends just then, its entry is lost too, which is only a miss.
    pub(super) fn drop_unindexed(&self) {
        self.read_new_records();
        let len = len_of(&self.files.entries);
        let end_of = |(place, _): &(Place, _)| place.offset.checked_add(Self::cost(place.len as usize, 0));
        let end =
            read(&self.index).places.values().filter_map(end_of).filter(|&end| end <= len).max().unwrap_or(0);
        if end < len {
            let _ = self.files.entries.set_len(end);
        }
    }

    /// Adds an entry that is these parts end to end, if both files then have at most `limit` bytes. Says whether they do.
    pub(super) fn append(&self, keys: &[Key], parts: &[&[u8]], limit: u64) -> io::Result<bool> {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let Ok(short_len) = u32::try_from(len) else { return Ok(false) };
        let checksum = checksum_of(parts);
        let padded_len = len.next_multiple_of(ALIGNMENT);
        let padding = &[0; ALIGNMENT][..padded_len - len];
        let slices: Vec<_> = parts.iter().copied().chain([padding]).map(IoSlice::new).collect();

        let _turn = lock(&self.appending);
        if self.bytes() + Self::cost(len, keys.len()) > limit {
            return Ok(false);
        }
        let mut entries = &self.files.entries;
        // It must be one write, or another process's could come between its parts.
        if entries.write_vectored(&slices)? < padded_len {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let offset = entries.stream_position()?.saturating_sub(padded_len as u64);
        let place = Place { offset, len: short_len, checksum };
        self.append_records(keys, place)?;
        // What this process has written to memory itself needs no check.
        if self.view(place).is_some() {
            self.read_new_records();
            keys.iter().for_each(|&key| self.note_checked(key, place));
        }
        Ok(true)
    }

    /// Gives the entry of a key that was found another key too, within the same limit.
    pub(super) fn append_alias(&self, found: Key, alias: Key, limit: u64) -> io::Result<()> {
        let place = read(&self.index).places.get(&found).map(|known| known.0);
        let _turn = lock(&self.appending);
        match place {
            Some(place) if self.bytes() + Self::cost(0, 1) <= limit => self.append_records(&[alias], place),
            _ => Ok(()),
        }
    }

    fn append_records(&self, keys: &[Key], place: Place) -> io::Result<()> {
        let mut index = &self.files.index;
        // A record that was cut is filled up, so that those after it are in their places.
        let len = len_of(index) as usize;
        let mut records = vec![0; len.next_multiple_of(RECORD) - len];
        records.extend(keys.iter().flat_map(|&key| place.record(key)));
        index.write_all(&records)
    }
}

/// That of no bytes is not 0, or a record that ends in zeros would pass for an empty entry's.
fn checksum_of(parts: &[&[u8]]) -> u32 {
    let mut checksum = crc32fast::Hasher::new_with_initial(u32::MAX);
    parts.iter().for_each(|part| checksum.update(part));
    checksum.finalize()
}

fn len_of(file: &File) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}
