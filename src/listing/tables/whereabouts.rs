//! Looks for files that are not where a list says, to name the setting that would find them.

use std::path::{Path, PathBuf};

use crate::cure::{Message, Setting, message};
use crate::set::store::EXTENSIONS;
use crate::storage::{self, Storage};

/// The search only serves a message, so it must stay short.
const MOST_FOLDERS: usize = 64;

/// The settings with which one of the names is an image file.
pub(crate) fn advise(names: &[String], roots: &[PathBuf], storage: &Storage) -> Option<Message> {
    // Each guess would be a request.
    if storage::is_url(&roots[0]) && !storage.is_in_archive(&roots[0]) {
        return None;
    }
    let is_file = |path: &Path| storage.is_file(path).unwrap_or(false);
    let endings: Vec<String> =
        EXTENSIONS.iter().flat_map(|extension| [extension.to_string(), extension.to_uppercase()]).collect();
    for folder in roots.iter().cloned().chain(folders_near(&roots[0], storage)) {
        for name in names
            .iter()
            .map(|name| name.trim_start_matches('/'))
            .filter(|name| !name.is_empty())
            .take(MOST_FOLDERS)
        {
            let root = (!roots.contains(&folder)).then(|| Setting::Root.set_to(folder.display()));
            let file = folder.join(name);
            if let Some(root) = root.clone().filter(|_| is_file(&file)) {
                return Some(message!("there is {}, so {}", file.display(), root));
            }
            let with = |ending: &String| folder.join(format!("{name}.{ending}"));
            if let Some(ending) = endings.iter().find(|ending| is_file(&with(ending))) {
                let root = root.map_or(Message::default(), |root| message!(" and {}", root));
                return Some(message!(
                    "there is {}, so {}{}",
                    with(ending).display(),
                    Setting::Extension.set_to(ending),
                    root
                ));
            }
        }
    }
    None
}

/// The folder above, and those one and two levels down.
fn folders_near(root: &Path, storage: &Storage) -> Vec<PathBuf> {
    let root = if root.as_os_str().is_empty() { Path::new(".") } else { root };
    let inside =
        |folder: &Path| storage.contents(folder).map(|contents| contents.folders).unwrap_or_default();
    let children = inside(root);
    let grandchildren = children.iter().take(8).flat_map(|child| inside(child));
    let near = children.iter().cloned().chain(grandchildren).take(MOST_FOLDERS);
    near.chain([storage::parent_of(root)]).collect()
}
