//! The `extract` action.

use std::path::Path;

use anyhow::{Result, ensure};
use tch_feed::Loader;
use tch_feed::eval::{ImageExtraction, Model};
use tch_feed::images::ImageBatch;
use tch_feed::slides::{Extraction, Pooling};
use tch_feed::tch::Tensor;

use crate::arguments::{Extract, Pool, Slides};
use crate::context::Context;
use crate::output::print;
use crate::with::With;

impl Extract {
    fn pooling(&self) -> Option<Pooling> {
        Some(match self.pool? {
            Pool::Class => Pooling::Class,
            Pool::Mean => Pooling::Mean { skip_tokens: self.pool_from.unwrap_or(0) },
            Pool::ClassAndMean => Pooling::ClassAndMean { skip_tokens: self.pool_from.unwrap_or(1) },
        })
    }

    pub fn images(&self, loader: &Loader<ImageBatch>, mut encoder: Model, out: &Path) -> Result<()> {
        let extraction = ImageExtraction::new(out).with(self.pooling(), ImageExtraction::pool);
        let path = extraction.run(loader, |images| Ok(encoder.forward(&[images])?))?;
        let stats = loader.stats();
        print(format!("{}: {} images, {} skipped", path.display(), stats.samples, stats.skipped))
    }

    fn configure<P>(&self, extraction: Extraction<P>, context: &Context) -> Extraction<P> {
        extraction
            .shard(context.launch.shard())
            .with(self.model.as_ref(), Extraction::encoder_file)
            .with(self.output.as_ref().map(|key| format!("output {key}")), Extraction::encoder_name)
            .with(self.pooling(), Extraction::pool)
    }
}

impl Slides {
    pub fn extract(
        &self,
        context: &Context,
        flags: &Extract,
        mut encoder: Model,
        folder: &Path,
    ) -> Result<()> {
        ensure!(!self.recipe.has_views(), "a patch has one row of features, so it cannot have views");
        ensure!(!context.flags.train, "extraction takes every patch in order, so it takes no --train");
        ensure!(
            self.tiling.failures.is_none(),
            "extract lists its failures in its folder, so it takes no --failures"
        );
        let configure = |builder| context.configure(builder);
        let encode = |images: &Tensor| Ok(encoder.forward(&[images])?);
        let done = if self.tiles() {
            if self.save_table.is_some() {
                self.patches(context)?;
            }
            let extraction = Extraction::of_cohort(self.cohort(context)?, self.grid(), folder)
                .reader(self.reader_settings(context)?);
            flags.configure(extraction, context).run(configure, encode)?
        } else {
            flags.configure(Extraction::new(self.reader(context)?, folder), context).run(configure, encode)?
        };
        let shard = context.launch.shard();
        let share = match shard.world() {
            1 => String::new(),
            world => format!(", in the share of rank {} of {world}", shard.rank()),
        };
        print(format!("{}: {done}{share}", folder.display()))
    }
}
