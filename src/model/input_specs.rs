//! The inputs that a package was compiled for.
//!
//! Its code trusts them, and reads past the end of any other. It has checks, which only an environment variable turns on.
//! So we read the limits from the messages of those checks, in the C++ source that comes with it.

use std::ops::RangeInclusive;

use tch::{Kind, Tensor};

use super::faults::wrong_kind;
use crate::error::{Error, Result};

const KINDS: [(&str, Kind); 10] = [
    ("kFloat", Kind::Float),
    ("kHalf", Kind::Half),
    ("kBFloat16", Kind::BFloat16),
    ("kDouble", Kind::Double),
    ("kByte", Kind::Uint8),
    ("kChar", Kind::Int8),
    ("kShort", Kind::Int16),
    ("kInt", Kind::Int),
    ("kLong", Kind::Int64),
    ("kBool", Kind::Bool),
];
const MOST_AXES_OR_INPUTS: usize = 1024;
const ANY: RangeInclusive<i64> = 0..=i64::MAX;

/// What the first axis of a model's inputs counts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FirstAxis {
    /// Samples, which may be run apart.
    Samples,
    /// Steps or patches, which belong together.
    Other,
}

#[derive(Debug, Default)]
struct InputSpec {
    kind: Option<Kind>,
    sizes: Vec<RangeInclusive<i64>>,
    /// Each with its axis.
    strides: Vec<(usize, i64)>,
}

#[derive(Debug)]
pub(super) struct InputSpecs(Vec<InputSpec>);

/// The number that follows these words.
fn number_after(text: &str, words: &str) -> Option<i64> {
    text.split_once(words)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

impl InputSpec {
    fn note(&mut self, message: &str) -> Option<()> {
        if message.contains("unmatched dtype") {
            self.kind = KINDS
                .iter()
                .find(|(name, _)| message.contains(&format!("(at::{name})")))
                .map(|entry| entry.1);
            return Some(());
        }
        let axis = (number_after(message, " at ")? as usize).min(MOST_AXES_OR_INPUTS);
        self.sizes.resize(self.sizes.len().max(axis + 1), ANY);
        let (least, most) = self.sizes[axis].clone().into_inner();
        match number_after(message, "expected: ") {
            Some(stride) if message.contains("stride") => self.strides.push((axis, stride)),
            Some(size) => self.sizes[axis] = size..=size,
            None => {
                self.sizes[axis] = number_after(message, ">= ").unwrap_or(least)
                    ..=number_after(message, "<= ").unwrap_or(most)
            }
        }
        Some(())
    }

    fn check(&self, given: &Tensor) -> Result<()> {
        let own_kind = given.f_kind()?;
        if let Some(kind) = self.kind.filter(|&kind| kind != own_kind) {
            return Err(wrong_kind(kind, own_kind));
        }
        let size = given.size();
        if size.len() == self.sizes.len()
            && size.iter().zip(&self.sizes).skip(1).all(|(len, allowed)| allowed.contains(len))
        {
            return Ok(());
        }
        let shown = |range: &RangeInclusive<i64>| {
            if range.start() == range.end() { range.start().to_string() } else { "n".into() }
        };
        let wanted = self.sizes.iter().map(shown).collect::<Vec<_>>().join(", ");
        Err(Error::model(format!(
            "the package was compiled for an input of [{wanted}], but is given {size:?}"
        )))
    }

    /// In the order of memory that it was compiled for.
    fn laid_out(&self, given: Tensor) -> Result<Tensor> {
        let fits = |tensor: &Tensor| {
            self.strides
                .iter()
                .all(|&(axis, stride)| tensor.size()[axis] == 1 || tensor.stride()[axis] == stride)
        };
        let mut tensor = given.f_contiguous()?;
        if !fits(&tensor) && tensor.dim() == 4 {
            tensor = tensor.f_permute([0, 2, 3, 1])?.f_contiguous()?.f_permute([0, 3, 1, 2])?;
        }
        if fits(&tensor) {
            Ok(tensor)
        } else {
            Err(Error::model("the package was compiled for an input that is not contiguous"))
        }
    }
}

impl InputSpecs {
    /// `None` if the source has no checks.
    pub(super) fn of(source: &str) -> Option<Self> {
        let mut inputs = Vec::<InputSpec>::new();
        for rest in source.split("\"input_handles[").skip(1) {
            let number =
                rest.split(']').next()?.parse::<i64>().ok()?.min(MOST_AXES_OR_INPUTS as i64) as usize;
            inputs.resize_with(inputs.len().max(number + 1), InputSpec::default);
            inputs[number].note(rest.split("but got").next()?);
        }
        (!inputs.is_empty()).then_some(Self(inputs))
    }

    pub(super) fn kinds(&self) -> impl Iterator<Item = Option<Kind>> {
        self.0.iter().map(|input| input.kind)
    }

    /// Calls `run` on batches of a size that it takes: a larger one is cut up, and a smaller one filled up with copies.
    pub(super) fn in_batches(
        &self,
        inputs: &[Tensor],
        first_axis: FirstAxis,
        run: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>,
    ) -> Result<Vec<Tensor>> {
        if inputs.len() != self.0.len() {
            return Err(Error::model(format!(
                "the package takes {} tensors, but is given {}",
                self.0.len(),
                inputs.len()
            )));
        }
        let mut first_axes = Vec::new();
        for (spec, given) in self.0.iter().zip(inputs) {
            spec.check(given)?;
            first_axes.push(spec.sizes.first().zip(given.size().first().copied()));
        }
        let run = |pieces: Vec<Tensor>| {
            let laid_out = self.0.iter().zip(pieces).map(|(spec, piece)| spec.laid_out(piece));
            run(&laid_out.collect::<Result<Vec<_>>>()?)
        };
        let Some(&(allowed, samples)) =
            first_axes.iter().flatten().find(|(allowed, len)| !allowed.contains(len))
        else {
            return run(inputs.iter().map(Tensor::shallow_clone).collect());
        };

        let unfit = || {
            let message = format!(
                "the package was compiled for {allowed:?} rows and not {samples}, and these are no batch that could be cut to that"
            );
            Error::model(message).hint("export it with a dynamic first axis")
        };
        if first_axis == FirstAxis::Other
            || samples == 0
            || allowed.is_empty()
            || *allowed.end() == 0
            || first_axes.iter().any(|&axis| axis != Some((allowed, samples)))
        {
            return Err(unfit());
        }
        let mut parts = Vec::<Vec<Tensor>>::new();
        for first in (0..samples).step_by(*allowed.end() as usize) {
            let own = (samples - first).min(*allowed.end());
            let filled = own.max(*allowed.start());
            let outputs = run(inputs
                .iter()
                .map(|input| filled_up(&input.f_narrow(0, first, own)?, filled))
                .collect::<Result<_>>()?)?;
            parts.resize_with(outputs.len(), Vec::new);
            for (parts, output) in parts.iter_mut().zip(outputs) {
                // An episode has a row for each of its queries.
                let Some(rows) = output.size().first().copied().filter(|rows| rows % filled == 0) else {
                    return Err(unfit());
                };
                parts.push(output.f_narrow(0, 0, rows / filled * own)?);
            }
        }
        parts.iter().map(|parts| Ok(Tensor::f_cat(parts, 0)?)).collect()
    }
}

fn filled_up(rows: &Tensor, len: i64) -> Result<Tensor> {
    let mut lacking = rows.size();
    lacking[0] = len - lacking[0];
    Ok(Tensor::f_cat(&[rows, &rows.f_narrow(0, 0, 1)?.f_expand(lacking, false)?], 0)?)
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;
    use crate::tests::fixtures::cuda::{on_each_device, waiting_at_most};
    use crate::tests::fixtures::{gap, refused};

    fn signature(batch: &str) -> InputSpecs {
        let rest = r#""input_handles[0]: unmatched dtype, " << "expected: " << x << "(at::kFloat), " << "but got: "
            "input_handles[0]: unmatched dim value at 1, " << "expected: 2, " << "but got: "
            "input_handles[0]: unmatched stride value at 1, " << "expected: 1, " << "but got: ""#;
        InputSpecs::of(&format!("{rest} {batch}")).unwrap()
    }

    fn each_sample_is_run_once(device: Device) {
        let fixed = r#""input_handles[0]: unmatched dim value at 0, " << "expected: 4, " << "but got: ""#;
        let bounded = r#""input_handles[0]: dim value is too small at 0, " << "expected it to be >= 2, " << "but got: "
            "input_handles[0]: dim value is too large at 0, " << "expected to be <= 5, " << "but got: ""#;
        for (batch, allowed) in [(fixed, 4..=4), (bounded, 2..=5)] {
            for samples in 1..12 {
                let input = Tensor::arange(2 * samples, (Kind::Float, device)).view([2, -1]).transpose(0, 1);
                let doubled = |inputs: &[Tensor]| {
                    assert!(allowed.contains(&inputs[0].size()[0]) && inputs[0].is_contiguous());
                    Ok(vec![&inputs[0] * 2])
                };
                let outputs = waiting_at_most(0, || {
                    signature(batch).in_batches(&[input.shallow_clone()], FirstAxis::Samples, doubled)
                })
                .unwrap();
                assert_eq!(gap(&outputs[0], &(input * 2)), 0.0);
            }
        }
        let run = |size: [i64; 2], kind| {
            signature(fixed).in_batches(
                &[Tensor::zeros(size, (kind, device))],
                FirstAxis::Samples,
                |inputs| Ok(vec![inputs[0].sum(None)]),
            )
        };
        refused(run([4, 3], Kind::Float), &["[4, 2]", "[4, 3]"]);
        refused(run([4, 2], Kind::Half), &["works in Float", "is Half"]);
        refused(run([9, 2], Kind::Float), &["no batch", "dynamic"]);
        let steps = [Tensor::zeros([9, 2], (Kind::Float, device))];
        refused(
            signature(fixed).in_batches(&steps, FirstAxis::Other, |inputs| Ok(vec![inputs[0].copy()])),
            &["no batch"],
        );
    }

    #[test]
    fn batches_are_cut_and_filled_to_what_a_package_takes() {
        each_sample_is_run_once(Device::Cpu);
    }

    #[test]
    #[ignore = "needs a GPU, or the simulated one"]
    fn cuda_batches_are_cut_and_filled_with_no_wait() {
        on_each_device(each_sample_is_run_once);
    }
}
