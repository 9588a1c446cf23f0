//! The columns of several sets, end to end.

use std::path::Path;

use super::column::Column;
use super::labels::Labels;
use super::named::{Columns, PARTS};
use crate::error::{Error, Result, require};
use crate::order::check_shares;

impl Columns {
    /// Each set comes with what messages call it. With `shares`, the result is a mixture.
    pub(crate) fn join(sets: &[(&Path, &Self)], shares: Option<Vec<f64>>) -> Result<Self> {
        require!(!sets.is_empty(), "there are no sets to join");
        shares.as_deref().map_or(Ok(()), check_shares)?;
        let (first_origin, first) = sets[0];
        for (origin, columns) in sets {
            let [a, b] = [first_origin, origin].map(Path::display);
            require!(
                !columns.is_mixture(),
                "{b} is a mixture, whose shares would be lost; mix its sets with the others"
            );
            require!(
                columns.get(PARTS).is_none(),
                "{b} has a column {PARTS:?}, which is the name of the one that joining adds"
            );
            let [wanted, own] = [first, columns].map(Self::sorted_names);
            require!(
                own == wanted,
                "sets are joined only if they have the same columns, but {a} has {wanted:?} and {b} has {own:?}"
            );
            let [wanted, own] = [first, columns].map(|columns| columns.labels.describe_kind());
            require!(
                own == wanted,
                "sets are joined only if they have one kind of labels, but {a} has {wanted} and {b} has {own}"
            );
        }

        let labels: Vec<&Labels> = sets.iter().map(|(_, columns)| &*columns.labels).collect();
        let mut joined = Self::new(Labels::concat(&labels)?);
        for (name, _) in first.further() {
            let pieces: Vec<Column> =
                sets.iter().filter_map(|(_, columns)| columns.get(name).cloned()).collect();
            let column =
                Column::concat(pieces).map_err(|error: Error| error.context(format!("the sets' {name}")))?;
            joined.insert(name, column)?;
        }
        let parts = (0..).zip(&labels).flat_map(|(part, labels)| std::iter::repeat_n(part, labels.len()));
        joined.parts = Some(parts.collect());
        joined.shares = shares;
        Ok(joined)
    }

    /// As [`join`](Self::join), for sets that messages call by their position.
    #[cfg(feature = "slides")]
    pub(crate) fn join_numbered<'a>(
        sets: impl Iterator<Item = &'a Self>,
        shares: Option<Vec<f64>>,
    ) -> Result<Self> {
        let named: Vec<_> =
            sets.enumerate().map(|(number, columns)| (format!("set {number}"), columns)).collect();
        Self::join(&Vec::from_iter(named.iter().map(|(name, columns)| (Path::new(name), *columns))), shares)
    }

    fn sorted_names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self.further().iter().map(|(name, _)| &**name).collect();
        names.sort_unstable();
        names
    }
}
