//! Rows of any length, end to end.

#[derive(Clone, Debug)]
pub(crate) struct Ragged<T> {
    pub items: Vec<T>,
    /// Where each row ends.
    ends: Vec<usize>,
}

impl<T: Clone> Ragged<T> {
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn row(&self, row: usize) -> &[T] {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.items[start..self.ends[row]]
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = &[T]> {
        (0..self.len()).map(|row| self.row(row))
    }

    /// Rows of the same lengths, with other items.
    pub(crate) fn with_items(&self, items: Vec<T>) -> Self {
        assert_eq!(items.len(), self.items.len());
        Self { items, ends: self.ends.clone() }
    }

    pub(crate) fn subset(&self, rows: &[usize]) -> Self {
        rows.iter().map(|&row| self.row(row).iter().cloned()).collect()
    }
}

impl<T, R: IntoIterator<Item = T>> FromIterator<R> for Ragged<T> {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut ragged = Self { items: Vec::new(), ends: Vec::new() };
        for row in rows {
            ragged.items.extend(row);
            ragged.ends.push(ragged.items.len());
        }
        ragged
    }
}
