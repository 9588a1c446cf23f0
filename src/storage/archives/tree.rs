//! The members of a zip file or of tar files, seen as a tree of folders. Their names are only ever looked
//! up here, and never reach the disk.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;

use super::tar::Span;
use super::zip::{self, ZipMember};
use crate::error::{Error, Result};
use crate::storage::listing::contents::{Contents, is_clutter};
use crate::storage::object::Object;
use crate::storage::stamp::Version;

#[derive(Clone, Copy)]
enum TreeNode {
    Folder,
    Zip(ZipMember),
    Tar { object: u32, span: Span },
}

pub(crate) struct Archive {
    pub(crate) path: PathBuf,
    objects: Vec<Object>,
    /// Sorted by the bytes of their names. A folder's ends in `/`.
    members: Vec<(Vec<u8>, TreeNode)>,
}

/// Without `.`, `..`, and slashes at its ends or in a row.
fn tidy(name: &[u8]) -> Vec<u8> {
    let parts =
        Path::new(OsStr::from_bytes(name)).components().filter(|part| matches!(part, Component::Normal(_)));
    parts.collect::<PathBuf>().as_os_str().as_bytes().to_vec()
}

impl Archive {
    pub(crate) fn of_zip(object: Object) -> Result<Self> {
        let members = zip::members(&object)?.into_iter().map(|(name, member)| (name, TreeNode::Zip(member)));
        Ok(Self::new(object.path.clone(), members.collect(), vec![object]))
    }

    /// Each member comes with the position of its tar file among `objects`.
    pub(crate) fn of_tars<'a>(
        path: &Path,
        objects: Vec<Object>,
        members: impl Iterator<Item = (&'a [u8], usize, Span)>,
    ) -> Self {
        let members = members
            .map(|(name, object, span)| (name.to_vec(), TreeNode::Tar { object: object as u32, span }));
        Self::new(path.into(), members.collect(), objects)
    }

    fn new(path: PathBuf, mut entries: Vec<(Vec<u8>, TreeNode)>, objects: Vec<Object>) -> Self {
        for (name, member) in &mut entries {
            let is_folder = name.ends_with(b"/");
            *name = tidy(name);
            if is_folder {
                name.push(b'/');
                *member = TreeNode::Folder;
            }
        }
        // Of two with one name the later counts, as when the archive is unpacked.
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        entries.retain(|(name, _)| !matches!(name[..], [] | [b'/']));
        Self { path, objects, members: entries }
    }

    /// The first member whose name is not before `name`.
    fn first_from(&self, name: &[u8]) -> usize {
        self.members.partition_point(|(own, _)| own[..] < *name)
    }

    /// A path under the archive's, as a member would be named.
    fn inner(&self, path: &Path) -> Vec<u8> {
        let inner: PathBuf = path.strip_prefix(&self.path).unwrap_or(path).components().collect();
        inner.into_os_string().into_encoded_bytes()
    }

    fn find(&self, path: &Path) -> Option<TreeNode> {
        let name = self.inner(path);
        let (own, member) = self.members.get(self.first_from(&name))?;
        (*own == name).then_some(*member)
    }

    pub(crate) fn has_file(&self, path: &Path) -> bool {
        self.find(path).is_some()
    }

    pub(crate) fn contents(&self, folder: &Path) -> Result<Contents> {
        let mut prefix = self.inner(folder);
        if !prefix.is_empty() {
            prefix.push(b'/');
        }
        let mut contents = Contents::default();
        let first = self.first_from(&prefix);
        let mut index = first;
        while let Some((name, _)) = self.members.get(index)
            && let Some(rest) = name.strip_prefix(&prefix[..])
        {
            let slash = memchr::memchr(b'/', rest);
            let name = &rest[..slash.unwrap_or(rest.len())];
            if !name.is_empty() && !is_clutter(name) {
                let list = if slash.is_some() { &mut contents.folders } else { &mut contents.files };
                list.push(folder.join(OsStr::from_bytes(name)));
            }
            // `0` is the byte after `/`, so this leaps over all that is in the folder.
            index =
                if slash.is_some() { self.first_from(&[&prefix, name, b"0"].concat()) } else { index + 1 };
        }
        if index == first && !prefix.is_empty() {
            return Err(missing(folder));
        }
        contents.folders.sort();
        Ok(contents)
    }

    #[cfg(feature = "numpy")]
    pub(crate) fn start_of_zipped(&self, path: &Path, len: u64) -> Result<Option<Bytes>> {
        let Some(TreeNode::Zip(member)) = self.find(path) else { return Ok(None) };
        member.start(&self.objects[0], len).map(Some)
    }

    pub(crate) fn version(&self, path: &Path) -> Option<Version> {
        let object = match self.find(path)? {
            TreeNode::Tar { object, .. } => object as usize,
            TreeNode::Zip(_) | TreeNode::Folder => 0,
        };
        Some(self.objects[object].version()?.of_part(self.inner(path)))
    }

    pub(crate) fn read(&self, path: &Path, limit: u64) -> Result<Bytes> {
        let too_large =
            |len| Error::data(format!("the file has {len} bytes, over the limit of {limit}")).at(path);
        let bytes = match self.find(path) {
            None | Some(TreeNode::Folder) => Err(missing(path)),
            Some(TreeNode::Zip(member)) if member.len > limit => Err(too_large(member.len)),
            Some(TreeNode::Tar { span, .. }) if span.len() > limit => Err(too_large(span.len())),
            Some(TreeNode::Zip(member)) => member.read(&self.objects[0]),
            Some(TreeNode::Tar { object, span }) => span.read(&self.objects[object as usize]),
        };
        bytes.map_err(|e| e.at(path))
    }
}

fn missing(path: &Path) -> Error {
    Error::io(path, io::Error::new(io::ErrorKind::NotFound, "the archive has no such member"))
}
