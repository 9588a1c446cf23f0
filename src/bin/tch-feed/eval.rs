//! The `eval` action: the validation that suits the reader's flags.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tch_feed::eval::Validation;
use tch_feed::images::Targets;
use tch_feed::provider::ProviderBatch;
use tch_feed::tch::Tensor;

use crate::arguments::{Eval, Reader};
use crate::context::Context;
use crate::output::print;
use crate::readers::Any;
use crate::with::With;

enum ImageTask {
    Classify,
    MultiLabel,
    Regress,
    Segment,
}

/// What a set holds decides its task, since packed shards bring their targets with no flag.
fn open(context: &Context, reader: &Reader) -> Result<(Any, ImageTask)> {
    const VIEWS: &str = "eval scores one view of each sample, so it takes no --views or --concentric";
    let images = match reader {
        #[cfg(feature = "slides")]
        Reader::Slides(slides) if slides.recipe.has_views() || !slides.concentric.is_empty() => bail!(VIEWS),
        #[cfg(feature = "slides")]
        Reader::Slides(slides) if slides.labelling.annotation_masks => {
            return Ok((context.open(reader)?, ImageTask::Segment));
        }
        Reader::Images(images) if images.recipe.has_views() => bail!(VIEWS),
        Reader::Images(images) => images,
        _ => return Ok((context.open(reader)?, ImageTask::Classify)),
    };
    let set = context.image_set(images, context.phase())?;
    let has = |column| set.column_names().any(|name| name == column);
    let task = match set.targets() {
        _ if has("boxes") => bail!("eval has no metrics for --boxes"),
        _ if has("masks") => ImageTask::Segment,
        Targets::MultiLabel => ImageTask::MultiLabel,
        Targets::Values => ImageTask::Regress,
        _ => ImageTask::Classify,
    };
    Ok((Any::Images(context.build(context.images_of(set, images)?.loader())?), task))
}

pub fn run(context: &Context, reader: &Reader, flags: &Eval) -> Result<()> {
    let has_episodes = matches!(reader, Reader::Episodes(_) | Reader::Omniglot(_));
    ensure!(
        !flags.details || !has_episodes,
        "--details is not for episodes, whose classes differ from one to the next"
    );
    // A share that `--shard` picked is reported by itself.
    let merges = context.flags.shard.is_none();
    let leads = !merges || context.launch.shard().rank() == 0;
    let launch = context.launch.clone().timeout(Duration::from_secs(flags.rank_timeout));
    let mut group = merges.then(|| launch.connect()).transpose()?;
    let validation = Validation::new()
        .predictions(flags.predictions.is_some())
        .details(flags.details)
        .progress(leads)
        .allow_training_mode(flags.allow_training_mode)
        .with(flags.outputs, Validation::outputs)
        .with(flags.max_scores, Validation::max_scores);
    let mut model = context.model(&flags.model)?.validation(validation);

    // The reports have the same methods, but no trait that users would have to import.
    macro_rules! deliver {
        ($validate:expr, |$report:ident, $path:ident| $save:expr) => {{
            let own = $validate?;
            let $report = if let Some(group) = &mut group { own.merge_across(group)? } else { own };
            if leads {
                // The file first, since whoever reads our output may stop at its first line.
                let saved: tch_feed::Result<()> = flags.predictions.iter().try_for_each(|$path| $save);
                let printed = print(if flags.json { $report.to_json() } else { $report.to_string() });
                saved?;
                printed?;
            }
        }};
        ($validate:expr, $loader:ident) => {
            deliver!($validate, |report, path| if flags.details {
                report.save_details(path, &$loader)
            } else {
                report.save_predictions(path)
            })
        };
    }
    let (loader, task) = open(context, reader)?;
    let segments = matches!(task, ImageTask::Segment);
    ensure!(
        !segments || flags.predictions.is_none(),
        "--predictions has a row for each sample, so it cannot hold masks"
    );
    match loader {
        Any::Images(loader) => match task {
            ImageTask::Classify => deliver!(model.classify(&loader), loader),
            ImageTask::MultiLabel => deliver!(model.multi_label(&loader), loader),
            ImageTask::Regress => deliver!(model.regress(&loader), loader),
            ImageTask::Segment => deliver!(model.segment(&loader), |report, _path| Ok(())),
        },
        #[cfg(feature = "slides")]
        Any::Slides(loader) if segments => deliver!(model.segment(&loader), |report, _path| Ok(())),
        #[cfg(feature = "slides")]
        Any::Slides(loader) => deliver!(model.classify(&loader), loader),
        #[cfg(feature = "slides")]
        Any::Bags(loader) => deliver!(model.bags(&loader), loader),
        Any::Episodes(loader) => {
            deliver!(model.episodes(&loader), |report, path| report.save_predictions(path))
        }
        Any::Omniglot(loader) => {
            deliver!(model.omniglot(&loader), |report, path| report.save_predictions(path))
        }
        Any::Libsvm(loader) => {
            deliver!(model.provider(&loader, "labels", |batch| dense_features(batch, context)), loader)
        }
    }
    Ok(())
}

fn dense_features(batch: &ProviderBatch, context: &Context) -> Result<Vec<Tensor>> {
    let features = &batch["features"];
    let bytes = batch
        .samples
        .saturating_mul(features.dim())
        .saturating_mul(context.flags.dtype.kind().elt_size_in_bytes());
    let limit = context.max_batch_bytes();
    ensure!(
        bytes <= limit,
        "as the dense tensor that the model gets, a batch would take {bytes} bytes, over the limit of {limit}; \
         lower --batch-size or raise --max-batch-mb"
    );
    Ok(vec![features.to_dense()?])
}
