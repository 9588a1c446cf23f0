//! A batch as a picture, with its columns drawn over it.

use tch::Tensor;

use super::columns::BatchColumns;
use crate::error::Result;
use crate::pixels::{Packing, Picture};

/// `find` gives the batch's tensors by name, whether they are in fields of its own or among its columns.
pub(crate) fn preview<'a>(
    packing: &Packing,
    views: &[Tensor],
    columns: &BatchColumns,
    find: impl Fn(&str) -> Result<&'a Tensor>,
) -> Result<Picture> {
    if !views.is_empty() {
        return packing.sheet_of_views(views);
    }
    let find = |name: &str| find(name).map(Tensor::shallow_clone);
    let pictures = packing.pictures(&find("images")?)?;
    // The sheet is about square.
    let across = (pictures.len as f64).sqrt().ceil() as usize;
    Picture::sheet(pictures.len, pictures.size, across, None, |row| {
        let mut picture = pictures.get(row)?;
        for (name, column) in &columns.writer.columns {
            column.kind().draw(name, &find, row, &mut picture)?;
        }
        Ok(picture)
    })
}
