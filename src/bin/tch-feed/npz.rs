//! Writes NumPy's .npz, joining each array from its pieces on the way.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::mem::ManuallyDrop;
use std::path::Path;

use anyhow::{Result, bail};
use tch_feed::tch::{Kind, Tensor};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub struct Array {
    pub name: String,
    /// On the CPU. There is at least one.
    pub pieces: Vec<Tensor>,
}

/// The pieces are joined along `axis`, which is 0 or 1.
pub fn write(path: &Path, arrays: &[Array], axis: usize) -> Result<()> {
    // After a failure its `drop` would try again, and print a message of its own.
    let mut zip = ManuallyDrop::new(ZipWriter::new_stream(BufWriter::new(File::create(path)?)));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for array in arrays {
        zip.start_file(format!("{}.npy", array.name), stored)?;
        array.write(axis, &mut *zip)?;
    }
    zip.flush()?;
    Ok(ManuallyDrop::into_inner(zip).finish()?.flush()?)
}

impl Array {
    fn write(&self, axis: usize, out: &mut impl Write) -> Result<()> {
        let mut shape = self.pieces[0].size();
        shape[axis] = self.pieces.iter().map(|piece| piece.size()[axis]).sum();
        out.write_all(&header(self.pieces[0].kind(), &shape)?)?;
        if axis == 0 {
            return self.pieces.iter().try_for_each(|piece| write_values(piece, out));
        }
        for step in 0..shape[0] {
            self.pieces.iter().try_for_each(|piece| write_values(&piece.f_get(step)?, out))?;
        }
        Ok(())
    }
}

/// `npyz` ends a shape with a comma and a space, which tch's `Tensor::read_npz` cannot parse, so it is written here.
fn header(kind: Kind, shape: &[i64]) -> Result<Vec<u8>> {
    const START: &[u8] = b"\x93NUMPY\x01\0";
    let code = match kind {
        Kind::Bool => "|b1",
        Kind::Uint8 => "|u1",
        Kind::Int64 => "<i8",
        Kind::Half => "<f2",
        Kind::Float => "<f4",
        other => bail!("{other:?} cannot be saved"),
    };
    let shape: String = shape.iter().map(|size| format!("{size},")).collect();
    let fields = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    let before = START.len() + size_of::<u16>();
    let len = (before + fields.len() + 1).next_multiple_of(64) - before;
    Ok([START, &(len as u16).to_le_bytes(), format!("{fields:0$}\n", len - 1).as_bytes()].concat())
}

fn write_values(tensor: &Tensor, out: &mut impl Write) -> Result<()> {
    const AT_ONCE: i64 = 1 << 18;
    for part in tensor.f_reshape([-1])?.f_split(AT_ONCE, 0)? {
        let mut bytes = vec![0; part.numel() * part.kind().elt_size_in_bytes()];
        part.f_copy_data_u8(&mut bytes, part.numel())?;
        out.write_all(&bytes)?;
    }
    Ok(())
}
