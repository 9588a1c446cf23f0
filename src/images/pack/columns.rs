//! The members that a sample's columns become: those of its set, and those of its files that nobody asked for.

use std::collections::BTreeSet;
use std::sync::Mutex;

use bytes::Bytes;
use serde_json::value::RawValue;

use crate::cure::{Setting, message};
use crate::error::{Error, Result, require};
use crate::listing::formats::tar::manifest::Manifest;
use crate::set::ImageSet;
use crate::set::columns::{Cell, Column, JSON, JsonObject, LABELS, PackedColumn, PackedIn};
use crate::set::unread::ReadCells;
use crate::storage::text_of;
use crate::sync::lock;

/// Each with what follows the key and its dot in its name.
pub(crate) type Members = Vec<(String, Bytes)>;

/// What `pack.json` says of a set's columns. One class for each sample is none of them, since `.cls` holds that.
pub(crate) fn describe(set: &ImageSet) -> Result<Vec<PackedColumn>> {
    let all = set.columns.all().into_iter().filter(|(name, _)| name != LABELS || !set.is_labelled());
    all.map(|(name, column)| column.packed_as(&name)).collect()
}

pub(crate) struct ColumnMembers<'a> {
    set: &'a ImageSet,
    own: Vec<(String, Column)>,
    unread: ReadCells,
    /// It is false in a folder that an earlier release began, so that all its shards are alike.
    keeps_unread: bool,
    /// The columns of which a cell has been left out.
    lost: Mutex<BTreeSet<String>>,
}

impl<'a> ColumnMembers<'a> {
    pub(crate) fn new(set: &'a ImageSet, manifest: &Manifest) -> Result<Self> {
        let is_written = |name: &str| {
            manifest.columns().iter().any(|own| own.name == name && own.place != PackedIn::Nowhere)
        };
        let mut own = set.columns.all();
        own.retain(|(name, _)| is_written(name));
        let keeps_unread = manifest.columns.is_some();
        let unread = set.unread.cells().map_err(|e| e.at(&set.origin))?;
        Ok(Self { set, own, unread, keeps_unread, lost: Mutex::default() })
    }

    pub(crate) fn lost(&self) -> Vec<String> {
        lock(&self.lost).iter().cloned().collect()
    }

    /// All but the sample's image and class. Of several with one ending, the first is the one to keep it.
    pub(crate) fn read(&self, id: usize) -> Result<Members> {
        let index = self.set.index(id);
        let mut keys = JsonObject::new();
        let mut unread_keys = JsonObject::new();
        let mut own = Members::new();
        for (name, column) in &self.own {
            self.place(name, column.pack(name, id)?, &mut keys, &mut own);
        }
        let mut others = self.set.store.other_members(index, self.set.is_labelled())?;
        for (name, cell) in (self.unread)(index)? {
            self.place(
                &name,
                if self.keeps_unread { cell } else { Cell::Lost },
                &mut unread_keys,
                &mut others,
            );
        }
        self.require_all_kept()?;
        // The caption or the mask that a column was read from is not packed twice.
        others.retain(|member| !own.contains(member));
        if !keys.is_empty() || !unread_keys.is_empty() {
            let mut all = take_json(&mut others);
            all.extend(unread_keys);
            keys.retain(|name, value| !all.get(name).is_some_and(|stored| is_rounded_from(value, stored)));
            all.extend(keys);
            own.push((JSON.into(), serde_json::to_vec(&all).map_err(Error::data)?.into()));
        }
        Ok([own, others].concat())
    }

    /// Fails if a column has been left out, unless the user has named those to keep.
    fn require_all_kept(&self) -> Result<()> {
        let lost = self.lost();
        require!(
            lost.is_empty() || self.set.findings.are_columns_chosen || !self.keeps_unread,
            message!(
                "shards cannot hold the columns {lost:?}; to pack without them, name the columns that you need \
                 with {} or {}, or give the latter an empty name if you need none",
                Setting::Text,
                Setting::Columns
            )
        );
        Ok(())
    }

    /// A key that is taken stays as it is.
    fn place(&self, name: &str, cell: Cell, keys: &mut JsonObject, members: &mut Members) {
        match cell {
            Cell::Json(value) => drop(keys.entry(name.into()).or_insert(value)),
            Cell::Member(ending, contents) => members.push((ending, contents)),
            Cell::Lost => drop(lock(&self.lost).insert(name.into())),
        }
    }
}

/// Whether a column's values are just the stored ones with fewer digits, as f32 holds them.
fn is_rounded_from(own: &RawValue, stored: &RawValue) -> bool {
    let values = |json: &RawValue| {
        let items = json.get().trim_matches(['[', ']']).split(',');
        items.map(|item| item.trim().parse().ok()).collect::<Option<Vec<f32>>>()
    };
    let is_list = |json: &RawValue| json.get().starts_with('[');
    let has_fractions = own.get().contains('.');
    has_fractions
        && is_list(own) == is_list(stored)
        && values(own).is_some_and(|own| Some(own) == values(stored))
}

/// Takes out the `.json` member and gives its keys, if there is one and it is an object.
fn take_json(members: &mut Members) -> JsonObject {
    let parse = |(position, (ending, contents)): (usize, &(String, Bytes))| {
        let text = ending.eq_ignore_ascii_case(JSON).then(|| text_of(contents))??;
        Some((position, serde_json::from_str(&text).ok()?))
    };
    let Some((position, object)) = members.iter().enumerate().find_map(parse) else {
        return JsonObject::new();
    };
    members.remove(position);
    object
}
