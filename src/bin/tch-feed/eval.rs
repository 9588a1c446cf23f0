//! The `eval` action: the validation that suits the reader's flags.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tch_feed::eval::{EpisodeReport, Model, MultiLabelReport, RegressionReport, Report, Validation};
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

fn image_task(reader: &Reader) -> Result<ImageTask> {
    const VIEWS: &str = "eval scores one view of each sample, so it takes no --views or --concentric";
    Ok(match reader {
        #[cfg(feature = "slides")]
        Reader::Slides(slides) if slides.recipe.has_views() || !slides.concentric.is_empty() => bail!(VIEWS),
        Reader::Images(images) if images.recipe.has_views() => bail!(VIEWS),
        Reader::Images(images) if images.places.boxes.is_some() => bail!("eval has no metrics for --boxes"),
        Reader::Images(images) if images.places.has_masks() => ImageTask::Segment,
        #[cfg(feature = "slides")]
        Reader::Slides(slides) if slides.labelling.annotation_masks => ImageTask::Segment,
        Reader::Images(images) if images.set.targets == Some(Targets::MultiLabel) => ImageTask::MultiLabel,
        Reader::Images(images) if images.set.targets == Some(Targets::Values) => ImageTask::Regress,
        _ => ImageTask::Classify,
    })
}

pub fn run(
    context: &Context,
    reader: &Reader,
    flags: &Eval,
    load: impl FnOnce() -> Result<Model>,
) -> Result<()> {
    let task = image_task(reader)?;
    let has_episodes = matches!(reader, Reader::Episodes(_) | Reader::Omniglot(_));
    ensure!(
        !flags.details || !has_episodes,
        "--details is not for episodes, whose classes differ from one to the next"
    );
    let segments = matches!(task, ImageTask::Segment);
    ensure!(
        !segments || flags.predictions.is_none(),
        "--predictions has a row for each sample, so it cannot hold masks"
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
    let mut model = load()?.validation(validation);

    // The reports have the same methods, but no trait that users would have to import.
    macro_rules! deliver {
        ($report:expr, $save:expr) => {{
            let report = $report?;
            let report = if let Some(group) = &mut group { report.merge_across(group)? } else { report };
            if leads {
                // The file first, since whoever reads our output may stop at its first line.
                let saved: tch_feed::Result<()> =
                    flags.predictions.iter().try_for_each(|path| $save(&report, path));
                let printed = print(if flags.json { report.to_json() } else { report.to_string() });
                saved?;
                printed?;
            }
        }};
    }
    macro_rules! with_details {
        ($report:ty, $loader:expr) => {
            |report: &$report, path| {
                if flags.details {
                    report.save_details(path, &$loader)
                } else {
                    report.save_predictions(path)
                }
            }
        };
    }
    match context.open(reader)? {
        Any::Images(loader) => match task {
            ImageTask::Classify => deliver!(model.classify(&loader), with_details!(Report, loader)),
            ImageTask::MultiLabel => {
                deliver!(model.multi_label(&loader), with_details!(MultiLabelReport, loader))
            }
            ImageTask::Regress => deliver!(model.regress(&loader), with_details!(RegressionReport, loader)),
            ImageTask::Segment => deliver!(model.segment(&loader), |_, _| Ok(())),
        },
        #[cfg(feature = "slides")]
        Any::Slides(loader) if segments => deliver!(model.segment(&loader), |_, _| Ok(())),
        #[cfg(feature = "slides")]
        Any::Slides(loader) => deliver!(model.classify(&loader), with_details!(Report, loader)),
        #[cfg(feature = "slides")]
        Any::Bags(loader) => deliver!(model.bags(&loader), with_details!(Report, loader)),
        Any::Episodes(loader) => deliver!(model.episodes(&loader), EpisodeReport::save_predictions),
        Any::Omniglot(loader) => deliver!(model.omniglot(&loader), EpisodeReport::save_predictions),
        Any::Libsvm(loader) => {
            deliver!(
                model.provider(&loader, "labels", |batch| dense_features(batch, context)),
                with_details!(Report, loader)
            )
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
