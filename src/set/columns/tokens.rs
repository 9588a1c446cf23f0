//! The kind of column whose text a user's closure turns into token ids, on the workers.

use tch::Kind;

use super::column::{Column, ColumnKind, RenderedSample};
use super::packed::{Cell, PackedColumn};
use super::reader_facts::ReaderFacts;
use super::text::{TextColumn, write_text};
use crate::error::{Error, Result, require};
use crate::loader::{Field, Job, NamedTensors};
use crate::order::Digest;
use crate::pixels::data::ImageData;
use crate::storage::Version;

type Tokenize = dyn Fn(&str) -> anyhow::Result<Vec<i64>> + Send + Sync;

struct Tokens {
    text: Column,
    pad: i64,
    tokenize: Box<Tokenize>,
}

impl Column {
    /// This column of text, with token ids too. The workers call `tokenize` on each text, and its error makes a bad sample.
    ///
    /// A batch whose longest row has l ids has `NAME` `[n, l]`, i64, with `pad` after each row's own, and `NAME.mask`
    /// `[n, l]`, which is true for a token. For one length in all batches, cut and pad in the closure. Fails unless the
    /// column holds text.
    pub fn tokenized(
        self,
        pad: i64,
        tokenize: impl Fn(&str) -> anyhow::Result<Vec<i64>> + Send + Sync + 'static,
    ) -> Result<Self> {
        require!(self.of_kind::<TextColumn>().is_some(), "only a column of text can be turned into tokens");
        Ok(Self::new(Tokens { text: self, pad, tokenize: Box::new(tokenize) }))
    }
}

impl ColumnKind for Tokens {
    fn len(&self) -> usize {
        self.text.len()
    }

    fn fields(&self, name: &str, facts: &ReaderFacts) -> Vec<Field> {
        let mut fields = self.text.kind().fields(name, facts);
        fields.push(Field::new::<i64>(name, &[]).of_any_length(true));
        fields.push(Field::of_kind(format!("{name}.mask"), Kind::Bool, &[]).of_any_length(true));
        fields
    }

    fn write(&self, name: &str, _: usize, sample: &mut RenderedSample, job: &mut Job) -> Result<()> {
        let text = write_text(name, sample, job)?;
        let ids = (self.tokenize)(&text).map_err(Error::callback)?;
        job.push(name, &ids);
        job.push(&format!("{name}.mask"), &vec![1u8; ids.len()]);
        Ok(())
    }

    fn digest(&self, digest: Digest, row: usize) -> Digest {
        let (kind, row) = self.text.locate(row);
        kind.digest(digest, row)
    }

    fn packed_as(&self, name: &str) -> Option<PackedColumn> {
        self.text.kind().packed_as(name)
    }

    fn pack(&self, name: &str, row: usize) -> Result<Cell> {
        self.text.pack(name, row)
    }

    fn describe(&self, rows: Digest) -> String {
        format!("tokens {rows} pad {}", self.pad)
    }

    fn padding(&self) -> Option<i64> {
        Some(self.pad)
    }

    fn read(&self, row: usize, in_blocks: bool) -> Result<ImageData> {
        self.text.read(row, in_blocks)
    }

    fn version(&self, row: usize) -> Option<Version> {
        self.text.version(row)
    }

    fn may_wait(&self) -> bool {
        self.text.may_wait()
    }

    fn finish(&self, name: &str, tensors: &mut NamedTensors) -> Result<()> {
        let is_padding = tensors.get(&format!("{name}.mask")).f_logical_not()?;
        tensors.update(name, |ids| Ok(ids.f_masked_fill(&is_padding, self.pad)?))
    }
}
