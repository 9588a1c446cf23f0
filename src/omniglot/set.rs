//! The listing of Omniglot, from its folders or its zips.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use crate::error::{Error, Result, bad_data};
use crate::order::Digest;
use crate::set::store::EXTENSIONS;
use crate::storage::{self, Archive, Storage};

const HALVES: [&str; 2] = ["images_background", "images_evaluation"];
const LARGEST_DRAWING: u64 = 16 << 20;

/// Omniglot's drawings, sorted by half (background first), alphabet, character and name. A
/// drawing's id is its position here. Cloning it is cheap.
///
/// See the [example of the module](crate::omniglot).
#[derive(Clone)]
pub struct OmniglotSet(pub(super) Arc<Catalogue>);

#[derive(Default)]
pub(super) struct Catalogue {
    pub root: PathBuf,
    /// It has mounted each half that comes in a zip.
    storage: Storage,
    drawings: Vec<PathBuf>,
    pub characters: Vec<Character>,
    /// How many of the characters are in the background half.
    pub background: usize,
}

pub(super) struct Character {
    /// `alphabet/character`.
    pub name: PathBuf,
    pub drawings: Range<usize>,
}

impl OmniglotSet {
    /// Lists `images_background` and `images_evaluation`, each a folder or a `.zip`, in `root` or in
    /// its `python`, `omniglot-py` or `omniglot` folder.
    pub fn folder(root: impl AsRef<Path>) -> Result<Self> {
        let root = root.as_ref();
        storage::require_on_disk(root)?;
        std::fs::metadata(root).map_err(|e| Error::io(root, e))?;
        let find = |half: &str| {
            let places = ["", "python", "omniglot-py", "omniglot"].map(|inner| root.join(inner).join(half));
            places
                .into_iter()
                .flat_map(|folder| [folder.clone(), folder.with_extension("zip")])
                .find(|path| path.exists())
        };
        let mut listing = Catalogue { root: root.into(), ..Catalogue::default() };
        for name in HALVES {
            let Some(path) = find(name) else {
                let found = HALVES.into_iter().filter_map(find).count();
                return Err(Error::data(format!(
                    "Omniglot has 2 halves, but {found} found: there is no {name}/ or {name}.zip"
                ))
                .at(root));
            };
            listing.background = listing.characters.len();
            listing.add(&path).map_err(|e| e.at(&path))?;
        }
        Ok(Self(Arc::new(listing)))
    }

    /// The number of drawings, which is never 0.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.0.drawings.len()
    }

    /// The file of a drawing, which for a zip continues inside it. Panics if `id` is out of range.
    pub fn path(&self, id: usize) -> PathBuf {
        self.0.drawings[id].clone()
    }

    /// The number of a drawing's character. Panics if `id` is out of range.
    pub fn label(&self, id: usize) -> i64 {
        assert!(id < self.len(), "there is no drawing {id}");
        self.0.characters.partition_point(|character| character.drawings.end <= id) as i64
    }

    /// The number of characters: 1,623 in the official data.
    pub fn class_count(&self) -> usize {
        self.0.characters.len()
    }

    pub(super) fn fingerprint(&self) -> String {
        let digest =
            self.0.drawings.iter().fold(Digest::default(), |digest, drawing| digest.file_name(drawing));
        format!("{} drawings of {} characters {digest}", self.len(), self.class_count())
    }

    /// The bytes of a drawing's file.
    pub(super) fn read(&self, id: usize) -> Result<Bytes> {
        self.0.storage.read(&self.0.drawings[id], LARGEST_DRAWING)
    }
}

impl Catalogue {
    fn add(&mut self, path: &Path) -> Result<()> {
        if !path.is_dir() {
            self.storage.mount(Archive::of_zip(self.storage.object(path)?)?);
        }
        let folders = self.storage.subfolders(&[path.into()])?;
        let trees = self.storage.walk(&folders, &EXTENSIONS)?;
        let mut drawings: Vec<_> = trees.iter().flat_map(|tree| tree.files()).collect();
        if drawings.is_empty() {
            bad_data!("there are no drawings in alphabet and character folders");
        }
        drawings.sort();
        let first = self.characters.len();
        for drawing in drawings {
            let parts: Vec<_> = drawing.strip_prefix(path).unwrap_or(&drawing).iter().collect();
            let [.., alphabet, character, _] = parts[..] else {
                return Err(
                    Error::data("the drawing is not in an alphabet's and a character's folder").at(&drawing)
                );
            };
            let name = Path::new(alphabet).join(character);
            let id = self.drawings.len();
            match self.characters[first..].last_mut() {
                Some(last) if last.name == name => last.drawings.end += 1,
                _ => self.characters.push(Character { name, drawings: id..id + 1 }),
            }
            self.drawings.push(drawing);
        }
        Ok(())
    }
}

impl fmt::Debug for OmniglotSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "OmniglotSet({} drawings of {} characters from {})",
            self.len(),
            self.class_count(),
            self.0.root.display()
        )
    }
}
