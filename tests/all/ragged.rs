//! Fields whose samples have any number of items.

use tch_feed::dataset::{Dataset, DatasetBatch, DatasetReader, Field, Row};
use tch_feed::{Device, OnError, Phase, Rng};

use crate::fixtures::cuda::on_each_device;
use crate::fixtures::*;

fn check_pairs(batch: &DatasetBatch) {
    let ids = ints(&batch.ids);
    let offsets = ints(batch.offsets("pairs").unwrap());
    let values = ints(&batch["pairs"]);
    assert_eq!(offsets.len(), ids.len() + 1);
    assert_eq!(batch["pairs"].size(), [offsets[ids.len()], 2]);
    for (id, span) in ids.iter().zip(offsets.windows(2)) {
        assert_eq!(values[2 * span[0] as usize..2 * span[1] as usize], Pairs::of(*id));
    }
    assert_eq!(ints(&-&batch["ids"]), ids, "a user's field may be called ids");
    assert!(batch.offsets("ids").is_none());
}

fn check_both_phases(device: Device) {
    for (phase, samples) in [(Phase::Train, 70), (Phase::Eval, 60)] {
        for batch_size in [1, 9] {
            let builder = DatasetReader::new(Pairs(70), phase).loader().on_error(OnError::Skip);
            let loader = builder.batch_size(batch_size).threads(3).device(device).build().unwrap();
            let batches = epoch(&loader, 0);
            batches.iter().for_each(check_pairs);
            assert!(batches.iter().all(|batch| batch.offsets("pairs").unwrap().device() == device));
            assert_eq!(loader.stats().samples, samples);
        }
    }
}

#[test]
fn each_sample_keeps_its_items_and_a_skipped_one_leaves_none() {
    check_both_phases(Device::Cpu);
}

#[test]
#[ignore = "needs a GPU, or the simulated one"]
fn cuda_ragged_fields_arrive_with_their_offsets() {
    on_each_device(check_both_phases);
}

struct Writes(fn(&mut Row) -> tch_feed::Result<()>);

impl Dataset for Writes {
    fn len(&self) -> usize {
        4
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::ragged::<u8>("boxes", &[4]), Field::new::<u8>("flag", &[])]
    }

    fn read(&self, _: usize, _: &mut Rng, row: &mut Row) -> anyhow::Result<()> {
        Ok(self.0(row)?)
    }
}

#[test]
fn misuse_and_too_many_items_are_refused() {
    let outcome = |write| {
        let loader = DatasetReader::eval(Writes(write)).loader().max_batch_bytes(1000).build().unwrap();
        loader.epoch(0).next().unwrap()
    };
    refused(outcome(|row| row.push("boxes", &[0u8; 6])), &["items of 4 values", "6"]);
    refused(outcome(|row| row.push("boxes", &[0f32; 4])), &["Uint8", "Float"]);
    refused(outcome(|row| row.push("flag", &[0u8])), &["fixed shape"]);
    refused(outcome(|row| row.set("boxes", &[0u8; 4])), &["ragged", "push"]);
    refused(outcome(|row| row.push("boxes", &[0u8; 400])), &["1636 bytes", "limit of 1000"]);
}
