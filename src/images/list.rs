//! Image sets from list files and tables.

use std::path::{Path, PathBuf};

use super::layout::{LABEL, MissingFiles, TableSettings, Top};
use super::set::{ImageSet, NO_LABEL};
use super::store::Files;
use super::whereabouts;
use crate::error::{Error, Result};
use crate::logging::warning;
use crate::storage::{Names, TextFile};
use crate::table::{self, LabelColumn, SEPARATORS, Table, TableRow};

/// When a list is read, files are looked for until one is found: this many at its start, and as many
/// again spread over all of it.
const PROBES: usize = 256;

pub(super) fn read(list: &Path, settings: &TableSettings) -> Result<ImageSet> {
    let (mut table, columns) = Top::of(&settings.storage.text_file(list)?, settings)?.layout()?;
    let mut rows = Rows::new(settings);
    while let Some(row) = table.next()? {
        let (path, label) = columns.read(&row)?;
        rows.push(path, label, &row)?;
    }
    rows.into_set(list)
}

/// A set while its list is read.
pub(super) struct Rows<'a> {
    settings: &'a TableSettings,
    paths: Names,
    labels: LabelColumn,
    /// Whether the first row has a label.
    is_labelled: Option<bool>,
}

impl<'a> Rows<'a> {
    pub(super) fn new(settings: &'a TableSettings) -> Self {
        Self { settings, paths: Names::default(), labels: LabelColumn::default(), is_labelled: None }
    }

    pub(super) fn push(&mut self, path: &str, label: Option<&str>, row: &TableRow) -> Result<()> {
        let label = label.filter(|_| self.settings.wants_labels());
        if *self.is_labelled.get_or_insert(label.is_some()) != label.is_some() {
            let [this, first] = if label.is_some() { ["a", "none"] } else { ["no", "one"] };
            return Err(row.error(format!("the row has {this} label, but the first row has {first}")));
        }
        self.paths.push(&*self.settings.file(path));
        label.into_iter().for_each(|label| self.labels.push(label, row.line));
        Ok(())
    }

    pub(super) fn into_set(mut self, list: &Path) -> Result<ImageSet> {
        let (labels, classes) = match self.is_labelled {
            Some(true) => std::mem::take(&mut self.labels).into_classes().map_err(|e| e.at(list))?,
            _ => (vec![NO_LABEL; self.paths.len()], Vec::new()),
        };
        let root = self.find_root(list)?;
        let mut set =
            ImageSet::new(list, Files::new(root, self.paths, &self.settings.storage), labels, classes)?;
        let doubt = table::doubt_word_lists(set.classes());
        set.doubts.warnings.extend(doubt.map(|doubt| format!("{}: {doubt}", list.display())));
        Ok(set)
    }

    /// The first of the roots that has one of the files.
    fn find_root(&mut self, list: &Path) -> Result<PathBuf> {
        let roots = self.settings.roots(list);
        let len = self.paths.len();
        if len == 0 || self.settings.missing == MissingFiles::Ignored {
            return Ok(roots[0].clone());
        }
        let probes = || (0..len.min(PROBES)).chain((PROBES..len).step_by(len.div_ceil(PROBES)));
        let root_with = |spell: fn(&Path) -> &Path| {
            for (row, root) in probes().flat_map(|row| roots.iter().map(move |root| (row, root))) {
                if self.settings.storage.is_file(&root.join(spell(self.paths.get(row))))? {
                    return Ok(Some(root.clone()));
                }
            }
            Result::<_>::Ok(None)
        };
        if let Some(root) = root_with(|path| path)? {
            return Ok(root);
        }
        // Places365 writes `/a/field/1.jpg` for a file under the root.
        if self.paths.get(0).has_root()
            && let Some(root) = root_with(without_leading_slash)?
        {
            let mut relative = Names::default();
            relative.extend(self.paths.iter().map(without_leading_slash));
            self.paths = relative;
            return Ok(root);
        }

        let first = self.paths.get(0);
        let which = if len > PROBES { "the files that were looked for" } else { "its files" };
        let message = format!(
            "none of {which} is there, such as {}; {}",
            roots[0].join(first).display(),
            self.advise(&roots)
        );
        if self.settings.missing == MissingFiles::Refused {
            return Err(Error::data(message).at(list));
        }
        warning!("{}: {message}", list.display());
        Ok(roots[0].clone())
    }

    fn advise(&self, roots: &[PathBuf]) -> String {
        let first = self.paths.get(0).to_string_lossy();
        let fields = |separator| first.split(char::from(separator)).filter(|field| !field.is_empty()).count();
        let starts_with_number = first.split(' ').next().is_some_and(|word| word.parse::<f64>().is_ok());
        let mut separators = SEPARATORS.into_iter().chain(starts_with_number.then_some(table::SPACES));
        if let Some(last) = separators.find(|&separator| fields(separator) > 1).map(fields)
            && self.is_labelled == Some(false)
        {
            return format!(
                "the path is not the first field, so set Listing::path_column to {last}, and give the label's number with Listing::label_column"
            );
        }
        let names: Vec<String> =
            self.paths.iter().take(3).map(|path| path.to_string_lossy().into()).collect();
        whereabouts::advise(&names, roots, &self.settings.storage)
            .unwrap_or_else(|| "give the folder where its paths start with Listing::root".into())
    }
}

fn without_leading_slash(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

impl ImageSet {
    /// The class names in a file with one on each line, for [`with_classes`](Self::with_classes).
    /// Blank lines do not count, and nor does a header above lines that are numbered.
    pub fn read_classes(path: impl AsRef<Path>) -> Result<Vec<String>> {
        read_classes(&TextFile::on_disk(path.as_ref()))
    }
}

pub(super) fn read_classes(path: &TextFile) -> Result<Vec<String>> {
    let mut table = Table::headerless(path, None, 1)?;
    table.keep_separators = true;
    let mut names = Vec::new();
    let mut first_line = None;
    while let Some(row) = table.next()? {
        first_line.get_or_insert(row.line);
        names.push(row.text(0)?.to_owned());
    }
    let Some((first, rest)) = names.split_first() else {
        return Err(Error::data("there are no class names").at(path));
    };
    if table::is_numbered(&names) {
        return Ok(names);
    }
    let is_header_word =
        |word: &str| LABEL.iter().chain(&["name"]).any(|usual| usual.eq_ignore_ascii_case(word.trim()));
    let is_gap = |c: char| c == ' ' || SEPARATORS.map(char::from).contains(&c);
    if first.split(is_gap).any(is_header_word) && table::is_numbered(rest) {
        return Ok(rest.to_vec());
    }
    if first.rsplit(SEPARATORS.map(char::from)).next().is_some_and(is_header_word) {
        let message = format!(
            "{first:?} could be a header or class 0; remove it if it is a header, or else number the lines from 0"
        );
        return Err(Error::data(message).at(path).on_line(first_line.unwrap_or(1)));
    }
    Ok(names)
}
