//! One pass over a tar file's headers and labels.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::index::{FarLabel, Index};
use super::selection::Selection;
use crate::cure::{Setting, message};
use crate::error::{Error, Result};
use crate::listing::cells;
use crate::set::columns::JsonObject;
use crate::set::store::EXTENSIONS;
use crate::storage::tar::{self, Span, TarMember};
use crate::storage::{self, Object, ObjectReader};

const LABEL_FILES: [&str; 3] = ["cls", "txt", "json"];
const LARGEST_LABEL_FILE: u64 = 1 << 20;
const LONGEST_LABEL: usize = 1000;

struct Scanned {
    name: Vec<u8>,
    span: Span,
    /// What it gives as a label, if it is a file for labels.
    label: Option<String>,
    /// The CRC-32 of the `caption` in it, if it is a JSON file with one.
    caption: Option<u32>,
    /// The CRC-32 of its contents, if it is a file for labels.
    checksum: u32,
    /// Its cells of the selection's columns of numbers, if it is a JSON file.
    numbers: JsonObject,
    key_len: usize,
}

impl Scanned {
    fn key(&self) -> &[u8] {
        &self.name[..self.key_len]
    }

    /// What follows its key and a dot.
    fn ending(&self) -> &[u8] {
        self.name.get(self.key_len + 1..).unwrap_or_default()
    }

    fn is_further_column(&self, selection: &Selection) -> bool {
        selection.others.iter().any(|ending| self.ending().eq_ignore_ascii_case(ending.as_bytes()))
    }
}

fn path(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

/// WebDataset's rule: a member's key ends at the first dot of its last part.
pub(super) fn split_key(name: &[u8]) -> (&[u8], &[u8]) {
    let last_part = memchr::memrchr(b'/', name).map_or(0, |slash| slash + 1);
    let dot = memchr::memchr(b'.', &name[last_part..]).map_or(name.len(), |dot| last_part + dot);
    (&name[..dot], name.get(dot + 1..).unwrap_or_default())
}

pub(super) fn without_extension(name: &[u8]) -> &[u8] {
    &name[..name.len() - path(name).extension().map_or(0, |extension| extension.len() + 1)]
}

/// Whether keys have dots of their own, as `cat.0.jpg` beside `cat.0.cls` shows. By WebDataset's rule those would be
/// members of one sample with all other cats.
fn have_dotted_keys(members: &[Scanned]) -> bool {
    let labelled: HashSet<_> = members
        .iter()
        .filter(|member| member.label.is_some())
        .map(|member| without_extension(&member.name))
        .collect();
    let is_dotted = |member: &Scanned| split_key(&member.name).1.contains(&b'.');
    let mut images = members.iter().filter(|member| is_image(&member.name));
    // Beside `0.jpg`, a `0.mask.png` is a part of that sample.
    let plain: HashSet<_> =
        images.clone().filter(|image| !is_dotted(image)).map(|image| split_key(&image.name).0).collect();
    images.clone().any(|image| !plain.contains(split_key(&image.name).0))
        && images.all(|image| labelled.contains(without_extension(&image.name)))
}

fn is_image(name: &[u8]) -> bool {
    storage::has_extension(path(name), &EXTENSIONS)
}

fn is_clutter(name: &[u8]) -> bool {
    name.split(|&byte| byte == b'/').any(|part| !matches!(part, b"." | b"..") && storage::is_clutter(part))
}

/// The members of each sample. A name that comes again starts another sample of the same key.
fn samples_of(members: &[Scanned]) -> Vec<Vec<&Scanned>> {
    let mut samples = Vec::<Vec<&Scanned>>::new();
    let mut latest_of_key = HashMap::<&[u8], usize>::new();
    let mut latest_of_name = HashMap::<&[u8], usize>::new();
    for member in members.iter().filter(|member| !member.name.ends_with(b"/")) {
        let key = member.key();
        let is_open = |sample: &usize| latest_of_name.get(&member.name[..]) != Some(sample);
        let sample = latest_of_key.get(key).copied().filter(is_open).unwrap_or_else(|| {
            samples.push(Vec::new());
            samples.len() - 1
        });
        samples[sample].push(member);
        latest_of_key.insert(key, sample);
        latest_of_name.insert(&member.name, sample);
    }
    samples
}

/// For each entry of the index, the members that its sample has beside the image, each with the end of its name.
pub(crate) fn other_members(object: &Object, index: &Index) -> Result<Vec<Vec<(String, Span)>>> {
    let selection = &index.header.selection;
    let members = members(object, selection)?;
    let mut by_image = HashMap::new();
    for sample in samples_of(&members) {
        let Some(image) = image_of(&sample, selection).map_err(|e| e.at(&object.path))? else { continue };
        let others = sample.iter().filter(|member| member.name != image.name);
        let named = |member: &&Scanned| (String::from_utf8_lossy(member.ending()).into(), member.span);
        by_image.insert((&image.name[..], image.span.bytes()), others.map(named).collect());
    }
    let of_entry =
        |entry| by_image.remove(&(index.name(entry), index.span(entry).bytes())).unwrap_or_default();
    Ok((0..index.len()).map(of_entry).collect())
}

pub(crate) fn scan(object: &Object, selection: &Selection) -> Result<Index> {
    let members = members(object, selection)?;
    let samples = samples_of(&members);

    let gives_label = |member: &Scanned, kind: &str| {
        member.label.is_some() && storage::has_extension(path(&member.name), &[kind])
    };
    let labels_an_image = |kind: &&str| {
        samples.iter().any(|sample| {
            sample.iter().any(|member| is_image(&member.name))
                && sample.iter().any(|member| gives_label(member, kind))
        })
    };
    // img2dataset writes each caption twice: as the `.txt` member, and into the `.json` member.
    let repeats_its_caption = |sample: &Vec<&Scanned>| {
        let mut texts = sample.iter().filter(|member| member.ending() == b"txt");
        texts.any(|text| sample.iter().any(|member| member.caption == Some(text.checksum)))
    };
    let has_captions = samples.iter().any(repeats_its_caption);
    let is_txt_a_column = has_captions || selection.others.iter().any(|ending| ending == "txt");
    let kind = match selection.label.as_deref() {
        Some(kind @ ("cls" | "txt")) => Some(kind),
        Some(_) => Some("json"),
        None => {
            LABEL_FILES.into_iter().filter(|&kind| kind != "txt" || !is_txt_a_column).find(labels_an_image)
        }
    };
    let is_in_folder =
        |member: &Scanned| path(&member.name).parent().is_some_and(|folder| folder.file_name().is_some());
    let has_table =
        members.iter().any(|member| storage::has_extension(path(&member.name), &["csv", "jsonl"]));
    let is_tree = selection.is_tree
        || (kind.is_none()
            && !has_captions
            && selection.others.is_empty()
            && (has_table || members.iter().any(|member| is_image(&member.name) && is_in_folder(member))));
    let mut index = Index::new(object, selection, is_tree)?;
    index.header.has_captions = has_captions && kind != Some("txt");
    if is_tree {
        members.iter().try_for_each(|member| index.push(&member.name, member.span, None))?;
        return Ok(index.finished());
    }

    let mut indexed = Vec::new();
    for sample in &samples {
        let label = sample.iter().find(|member| kind.is_some_and(|kind| gives_label(member, kind)));
        let label_text = label.and_then(|member| member.label.as_deref());
        let is_column = |member: &&&Scanned| {
            member.is_further_column(selection) || (has_captions && member.ending() == b"txt")
        };
        // What shows that a sample lacks its image, and is not just a stray file.
        let witness = label.or(sample.iter().find(is_column));
        match (image_of(sample, selection).map_err(|e| e.at(&object.path))?, witness) {
            (Some(image), _) => {
                let checked = image.span.range();
                if let Some((bytes, checksum)) = label.map(|member| (member.span.bytes(), member.checksum))
                    && (bytes.start < checked.start || bytes.end > checked.end)
                {
                    let len = (bytes.end - bytes.start) as u32;
                    let far = FarLabel { entry: index.len(), start: bytes.start, len, checksum };
                    index.header.far_labels.push(far);
                }
                index.push(&image.name, image.span, label_text)?
            }
            (None, Some(member)) => index.push(member.key(), Span::default(), label_text)?,
            (None, None) => continue,
        }
        indexed.push(sample);
    }
    for name in &selection.numbers {
        let cells: Option<Vec<_>> = indexed.iter().map(|sample| cell_of(sample, name)).collect();
        if let Some(cells) = cells {
            index.header.numbers.insert(name.clone(), to_raw_value(&cells).map_err(Error::data)?);
        }
    }
    Ok(index.finished())
}

/// A sample's cell of a column of numbers: a key of its JSON, or else its `.txt` or `.cls`.
fn cell_of(sample: &[&Scanned], name: &str) -> Option<Box<RawValue>> {
    let member =
        |ending: &str| sample.iter().find(|member| member.ending().eq_ignore_ascii_case(ending.as_bytes()));
    match member("json").and_then(|json| json.numbers.get(name)) {
        None if matches!(name, "txt" | "cls") => to_raw_value(member(name)?.label.as_ref()?).ok(),
        cell => cell.cloned(),
    }
}

fn image_of<'a>(sample: &[&'a Scanned], selection: &Selection) -> Result<Option<&'a Scanned>> {
    if let Some(wanted) = &selection.image {
        return Ok(sample
            .iter()
            .copied()
            .find(|member| member.ending().eq_ignore_ascii_case(wanted.trim_start_matches('.').as_bytes())));
    }
    let mut images: Vec<_> = sample
        .iter()
        .copied()
        .filter(|member| is_image(&member.name) && !member.is_further_column(selection))
        .collect();
    // Beside `0.jpg`, a `0.mask.png` is something else.
    if images.iter().any(|member| !member.ending().contains(&b'.')) {
        images.retain(|member| !member.ending().contains(&b'.'));
    }
    match images[..] {
        [a, b, ..] => {
            let [a, b] = [a, b].map(|member| path(&member.name).display());
            Err(Error::data(format!(
                "{a} and {b} are both images of one sample, since a key ends at its first dot"
            ))
            .hint(message!(
                "choose one kind with {}, or name the masks with {}",
                Setting::Extension,
                Setting::MasksInColumn
            )))
        }
        _ => Ok(images.pop()),
    }
}

fn members(object: &Object, selection: &Selection) -> Result<Vec<Scanned>> {
    let mut scanned = Vec::new();
    // The last members, which share a key.
    let mut run = Vec::<TarMember>::new();
    let reader = ObjectReader::new(object, 4 << 20);
    let scan_run = |run| scan_run(run, selection, &reader).map_err(|e| e.at(&object.path));
    tar::for_each_member(&reader, |member| {
        if member.is_indirect && is_image(&member.name) && !is_clutter(&member.name) {
            let message = format!(
                "{} is a link or a sparse file, so its bytes are not there",
                path(&member.name).display()
            );
            return Err(Error::data(message)
                .at(&object.path)
                .hint("make the archive with tar --dereference"));
        }
        if run.last().is_some_and(|last| split_key(&last.name).0 != split_key(&member.name).0) {
            scanned.extend(scan_run(std::mem::take(&mut run))?);
        }
        run.extend(Some(member).filter(|member| !member.is_indirect && !is_clutter(&member.name)));
        Ok(())
    })?;
    scanned.extend(scan_run(run)?);
    if have_dotted_keys(&scanned) {
        scanned.iter_mut().for_each(|member| member.key_len = without_extension(&member.name).len());
    }
    Ok(scanned)
}

fn scan_run(run: Vec<TarMember>, selection: &Selection, reader: &ObjectReader) -> Result<Vec<Scanned>> {
    let holds_label = |member: &TarMember| {
        let is_small = member.bytes.end - member.bytes.start <= LARGEST_LABEL_FILE;
        !selection.is_tree && is_small && storage::has_extension(path(&member.name), &LABEL_FILES)
    };
    let hull = |a: Range<u64>, b: Range<u64>| a.start.min(b.start)..a.end.max(b.end);
    let labels =
        run.iter().filter(|member| holds_label(member)).map(|member| member.bytes.clone()).reduce(hull);
    let mut scanned = Vec::new();
    for member in run {
        let span = Span::new(&member.bytes, labels.as_ref(), reader)?;
        let contents = holds_label(&member).then(|| reader.range(member.bytes.clone())).transpose()?;
        let checksum = contents.as_deref().map_or(0, crc32fast::hash);
        let caption =
            contents.as_deref().and_then(caption_in).map(|caption| crc32fast::hash(caption.as_bytes()));
        let label = contents.and_then(|contents| label_in(&member.name, &contents, selection));
        let numbers = numbers_in(&member, selection, reader)?;
        let key_len = split_key(&member.name).0.len();
        scanned.push(Scanned { key_len, name: member.name, span, label, caption, checksum, numbers });
    }
    Ok(scanned)
}

/// Unlike a label, these are read from a JSON file of any size, since an image may have thousands of boxes.
fn numbers_in(member: &TarMember, selection: &Selection, reader: &ObjectReader) -> Result<JsonObject> {
    if selection.numbers.is_empty() || !storage::has_extension(path(&member.name), &["json"]) {
        return Ok(JsonObject::new());
    }
    let mut object: JsonObject =
        serde_json::from_slice(&reader.range(member.bytes.clone())?).unwrap_or_default();
    object.retain(|key, _| selection.numbers.contains(key));
    Ok(object)
}

fn caption_in(json: &[u8]) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Metadata {
        caption: String,
    }
    serde_json::from_slice::<Metadata>(json).ok().map(|metadata| metadata.caption)
}

fn label_in(name: &[u8], contents: &[u8], selection: &Selection) -> Option<String> {
    let text = storage::text_of(contents)?;
    let text = text.trim();
    let label = if storage::has_extension(path(name), &["json"]) {
        let object: Value = serde_json::from_str(text).ok()?;
        let key = selection.label.as_deref().unwrap_or("label");
        cells::cell_text(cells::value_of_key(&object, key)?)
    } else {
        text.into()
    };
    // A block that the disk has lost reads as zeros, which must not become the name of a class.
    Some(label).filter(|label| (1..=LONGEST_LABEL).contains(&label.len()) && !label.contains('\0'))
}
