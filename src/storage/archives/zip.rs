//! A zip file's directory, and one member in one ranged read.

use std::io::Read;

use bytes::Bytes;
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use crate::error::{Error, Result, bad_data};
use crate::storage::object::{Object, ObjectReader};

/// The fixed part of the header before each member.
const LOCAL_HEADER: usize = 30;
/// With its name and its extra fields.
const LONGEST_HEADER: u64 = LOCAL_HEADER as u64 + 2 * u16::MAX as u64;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Stored,
    Deflated,
    Encrypted,
    Other,
}

#[derive(Clone, Copy)]
pub(crate) struct ZipMember {
    header: u64,
    /// Where the next member or the directory begins.
    end: u64,
    packed_len: u64,
    pub len: u64,
    pub checksum: u32,
    packing: Method,
}

/// Each member with its name, in the order in which they lie in the file.
pub(crate) fn members(object: &Object) -> Result<Vec<(Vec<u8>, ZipMember)>> {
    let damaged = |cause: String| {
        Error::data(format!("this is no zip file, or it is cut short or damaged: {cause}")).at(&object.path)
    };
    let failed = |error| match error {
        ZipError::Io(error) => error.downcast().unwrap_or_else(|e| damaged(e.to_string())),
        other => damaged(other.to_string()),
    };
    let reader = ObjectReader::new(object, 1 << 20);
    let archive = ZipArchive::new(&reader).map_err(failed)?;
    // Only the last directory of a file is found, so an archive that lies before it would go unseen.
    if archive.offset() > 0 && object.read(0..4)? == b"PK\x03\x04"[..] {
        return Err(Error::data("the zip file is several that were joined with cat")
            .at(&object.path)
            .hint("give its parts"));
    }
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index).map_err(failed)?;
        let packing = match entry.compression() {
            _ if entry.encrypted() => Method::Encrypted,
            CompressionMethod::Stored => Method::Stored,
            CompressionMethod::Deflated => Method::Deflated,
            _ => Method::Other,
        };
        // Some tools on Windows write its own separator.
        let name = entry.name_raw().iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect();
        let header = entry.header_start();
        members.push((
            name,
            ZipMember {
                header,
                end: 0,
                packed_len: entry.compressed_size(),
                len: entry.size(),
                checksum: entry.crc32(),
                packing,
            },
        ));
    }
    members.sort_by_key(|(_, member): &(Vec<u8>, ZipMember)| member.header);
    let mut end = archive.central_directory_start();
    for (_, member) in members.iter_mut().rev() {
        member.end = std::mem::replace(&mut end, member.header);
    }
    // A writer that lacks zip64 counts members modulo 65,536.
    if let Some((_, last)) = members.last()
        && last.end.saturating_sub(last.header).saturating_sub(last.packed_len) > LONGEST_HEADER
    {
        let message =
            format!("the zip file's directory lists {} members, but more data follows them", members.len());
        return Err(Error::data(message).at(&object.path).hint("unpack it, or repair it with zip -FF"));
    }
    Ok(members)
}

impl ZipMember {
    /// The first `packed_len` bytes that the file has for it.
    fn packed(&self, object: &Object, packed_len: u64) -> Result<Bytes> {
        match self.packing {
            Method::Encrypted => bad_data!("the member is encrypted"),
            Method::Other => bad_data!("the member is neither stored nor deflated, so it cannot be read"),
            Method::Stored | Method::Deflated => {}
        }
        // Deflating never adds much.
        if self.packed_len / 2 > self.len + 1024 {
            return Err(wrong_size());
        }
        let end = self.end.min(self.header.saturating_add(LONGEST_HEADER + packed_len));
        let bytes = object.read(self.header..end)?;
        let Some(&[b'P', b'K', 3, 4, .., n0, n1, e0, e1]) = bytes.first_chunk::<LOCAL_HEADER>() else {
            bad_data!("the member is not where the zip file's directory says");
        };
        let start = LOCAL_HEADER
            + usize::from(u16::from_le_bytes([n0, n1]))
            + usize::from(u16::from_le_bytes([e0, e1]));
        let packed = bytes.get(start..start + packed_len as usize).ok_or_else(wrong_size)?;
        Ok(bytes.slice_ref(packed))
    }

    /// About the first `len` bytes, which no checksum covers.
    #[cfg(feature = "numpy")]
    pub(crate) fn start(&self, object: &Object, len: u64) -> Result<Bytes> {
        let packed = self.packed(object, self.packed_len.min(2 * len))?;
        if self.packing == Method::Stored { Ok(packed) } else { inflate(&packed, len) }
    }

    pub(crate) fn read(&self, object: &Object) -> Result<Bytes> {
        let packed = self.packed(object, self.packed_len)?;
        let contents = if self.packing == Method::Stored { packed } else { inflate(&packed, self.len)? };
        if contents.len() as u64 != self.len {
            return Err(wrong_size());
        }
        if crc32fast::hash(&contents) != self.checksum {
            bad_data!("the member is damaged: its checksum is wrong");
        }
        Ok(contents)
    }
}

fn wrong_size() -> Error {
    Error::data("the member's size is not what the zip file's directory says")
}

/// At most one byte more than `len`, so that a wrong size takes no memory.
fn inflate(packed: &[u8], len: u64) -> Result<Bytes> {
    let mut bytes = Vec::with_capacity((len as usize + 1).min(4 * packed.len()));
    let outcome = flate2::bufread::DeflateDecoder::new(packed).take(len + 1).read_to_end(&mut bytes);
    outcome.map_err(|e| Error::reading(e).context("the member is damaged"))?;
    Ok(bytes.into())
}
