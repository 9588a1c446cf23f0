//! The `extract` action.

use anyhow::{Result, bail, ensure};
use tch_feed::eval::ImageExtraction;
use tch_feed::features::{Extractor, Pooling};

use crate::arguments::{Action, Extract, Pool, Reader};
use crate::context::Context;
use crate::destination::{self, Output, required};
use crate::output::print;
use crate::with::With;

pub fn run(Action { reader, own: flags, common }: Action<Extract>) -> Result<()> {
    let out = required("out", &flags.out)?;
    let output =
        if matches!(reader, Reader::Images(_)) { Output::File(out) } else { Output::Folder(out, &[]) };
    let context =
        Context::new(common, destination::all_of(&reader, Some(output), flags.model.path.as_deref())?)?;
    match &reader {
        Reader::Images(images) => {
            ensure!(!images.recipe.has_views(), "an image has one row of features, so it cannot have views");
            let loader = context.build(context.images(images)?.loader())?;
            let mut model = context.model(&flags.model)?;
            let extraction = flags.apply(ImageExtraction::new(out));
            let done = extraction.run(&loader, |images| Ok(model.forward(&[images])?))?;
            print(format!("{}: {} images, {} skipped", done.path.display(), done.images, done.skipped))
        }
        #[cfg(feature = "slides")]
        Reader::Slides(slides) => slides.extract(&context, &flags, context.model(&flags.model)?, out),
        _ => bail!("extract is for slides and images"),
    }
}

impl Extract {
    /// Gives any kind of extraction the settings that the flags name.
    pub fn apply<Input>(&self, extractor: Extractor<Input>) -> Extractor<Input> {
        let pooling = self.pool.map(|pool| match pool {
            Pool::Class => Pooling::Class,
            Pool::Mean => Pooling::Mean { skip_tokens: self.skip_tokens.unwrap_or(0) },
            Pool::ClassAndMean => Pooling::ClassAndMean { skip_tokens: self.skip_tokens.unwrap_or(1) },
        });
        extractor
            .with(self.model.path.as_ref(), Extractor::encoder_file)
            .with(self.model.output.as_ref().map(|key| format!("output {key}")), Extractor::encoder_name)
            .with(pooling, Extractor::pool)
    }
}
