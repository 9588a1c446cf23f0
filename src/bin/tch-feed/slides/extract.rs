//! The `extract` action.

use std::path::Path;

use anyhow::{Result, ensure};
use tch_feed::Loader;
use tch_feed::eval::{ImageExtraction, Model};
use tch_feed::images::ImageBatch;
use tch_feed::slides::{CohortExtraction, Extraction, Pooling};
use tch_feed::tch::Tensor;

use crate::arguments::{Extract, Pool, Slides};
use crate::context::Context;
use crate::output::print;
use crate::with::With;

impl Extract {
    fn pooling(&self) -> Option<Pooling> {
        Some(match self.pool? {
            Pool::Class => Pooling::Class,
            Pool::Mean => Pooling::Mean { skip_tokens: self.skip_tokens.unwrap_or(0) },
            Pool::ClassAndMean => Pooling::ClassAndMean { skip_tokens: self.skip_tokens.unwrap_or(1) },
        })
    }

    pub fn images(&self, loader: &Loader<ImageBatch>, mut encoder: Model, out: &Path) -> Result<()> {
        let extraction = ImageExtraction::new(out).with(self.pooling(), ImageExtraction::pool);
        let done = extraction.run(loader, |images| Ok(encoder.forward(&[images])?))?;

        print(format!("{}: {} images, {} skipped", done.path.display(), done.images, done.skipped))
    }
}

/// Either kind of extraction of slides, with what the flags say.
macro_rules! configured {
    ($extraction:expr, $flags:expr, $context:expr) => {
        $extraction
            .shard($context.launch.shard())
            .with($flags.model.as_ref(), |extraction, file| extraction.encoder_file(file))
            .with($flags.output.as_ref(), |extraction, key| extraction.encoder_name(format!("output {key}")))
            .with($flags.pooling(), |extraction, pooling| extraction.pool(pooling))
    };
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
            let extraction = CohortExtraction::new(self.cohort(context)?, self.grid(), folder)
                .reader(self.reader_settings(context)?);
            configured!(extraction, flags, context).run(configure, encode)?
        } else {
            let extraction = Extraction::new(self.reader(context)?, folder);
            configured!(extraction, flags, context).run(configure, encode)?
        };
        let shard = context.launch.shard();
        let share = match shard.world() {
            1 => String::new(),
            world => format!(", in the share of rank {} of {world}", shard.rank()),
        };
        print(format!("{}: {done}{share}", folder.display()))
    }
}
