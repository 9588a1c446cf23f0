//! The flags for augmentation, views, masks and boxes.

use std::path::PathBuf;

use clap::Args;
use tch_feed::images::{DrawnOn, Listing, Masks};
use tch_feed::pixels::{Augment, Geometry, Views};

use crate::with::With;

#[derive(Args)]
pub struct Recipe {
    /// After the crop and flip: rand, trivial, simclr, dino, or a policy of timm's such as rand-m9-mstd0.5-inc1
    #[arg(long, value_name = "POLICY", value_parser = policy)]
    augment: Option<Policy>,
    /// Several random crops of each sample, such as 2x224,6x96
    #[arg(long, value_name = "COUNTxSIZE,...", value_delimiter = ',', value_parser = group)]
    views: Vec<(usize, usize)>,
}

#[derive(Clone)]
enum Policy {
    Each(Box<Augment>),
    /// It treats each view in its own way.
    Dino,
}

fn policy(text: &str) -> Result<Policy, String> {
    let augment = match &*text.to_lowercase() {
        "dino" => return Ok(Policy::Dino),
        "rand" => Augment::rand_augment(2, 9),
        "trivial" => Augment::trivial_augment_wide(),
        "simclr" => Augment::simclr(),
        timm if timm.starts_with("rand-") => Augment::timm_rand_augment(timm).map_err(|e| e.to_string())?,
        _ => return Err("use rand, trivial, simclr, dino, or such as rand-m9-mstd0.5-inc1".into()),
    };
    Ok(Policy::Each(Box::new(augment)))
}

fn group(text: &str) -> Result<(usize, usize), &'static str> {
    let numbers = text
        .trim()
        .split_once(['x', 'X'])
        .and_then(|(count, size)| count.parse().ok().zip(size.parse().ok()));
    numbers.ok_or("give a count and a size, such as 2x224")
}

impl Recipe {
    pub fn has_views(&self) -> bool {
        !self.views.is_empty() || matches!(self.augment, Some(Policy::Dino))
    }

    pub fn augment(&self) -> Option<Augment> {
        if let Some(Policy::Each(augment)) = &self.augment { Some((**augment).clone()) } else { None }
    }

    /// One group has the usual areas. Of several, the first is global and the others are local, as in DINO.
    pub fn views(&self) -> anyhow::Result<Vec<Views>> {
        let views = |(count, size), area| {
            Views::new(count, Geometry::random_resized_crop_with(size, area, 0.75..=4.0 / 3.0))
        };
        Ok(match (&self.augment, &self.views[..]) {
            (Some(Policy::Dino), []) => Views::dino(224, 8, 96).into(),
            (Some(Policy::Dino), &[(2, global), (count, local)]) => Views::dino(global, count, local).into(),
            (Some(Policy::Dino), _) => anyhow::bail!(
                "--augment dino takes two global views and one group of local ones, such as --views 2x224,8x96"
            ),
            (_, []) => Vec::new(),
            (_, &[(count, size)]) => vec![Views::new(count, Geometry::random_resized_crop(size))],
            (_, [global, local @ ..]) => {
                let local = local.iter().map(|&group| views(group, 0.05..=0.4));
                [views(*global, 0.4..=1.0)].into_iter().chain(local).collect()
            }
        })
    }
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("any_masks").multiple(true).args(["masks", "mask_column"]))]
pub struct Places {
    /// A folder of masks, which are paired with the images by stem
    #[arg(long, value_name = "DIR")]
    pub masks: Option<PathBuf>,
    /// What a mask's stem ends in, such as _mask
    #[arg(long, value_name = "TEXT", requires = "masks", allow_hyphen_values = true)]
    mask_suffix: Option<String>,
    /// What an image's stem ends in, and its mask's does not
    #[arg(long, value_name = "TEXT", requires = "masks", allow_hyphen_values = true)]
    image_suffix: Option<String>,
    /// The column that holds the masks, or in shards the ending of each sample's second image
    #[arg(long, value_name = "NAME")]
    mask_column: Option<String>,
    /// The id of padding, which eval does not count [default: 255]
    #[arg(long, value_name = "ID", requires = "any_masks", allow_negative_numbers = true)]
    mask_ignore: Option<i32>,
    /// New values for some ids, such as 255=1
    #[arg(long, value_name = "ID=NEW,...", requires = "any_masks", value_delimiter = ',', value_parser = new_id)]
    mask_remap: Vec<(u16, i32)>,
    /// In the masks 0 is unlabelled and the classes count from 1, as in ADE20K
    #[arg(long, requires = "any_masks", conflicts_with = "mask_ignore")]
    masks_from_one: bool,
    /// The images' boxes
    #[arg(long, value_name = "COCO.json")]
    pub boxes: Option<PathBuf>,
    /// Clip boxes that reach well outside their image, which is else a bad sample
    #[arg(long, requires = "boxes")]
    clip_boxes: bool,
    /// The picture that masks and boxes were drawn on, where EXIF turns a photo: upright or stored [default: upright]
    #[arg(long, value_name = "PICTURE")]
    pub drawn_on: Option<DrawnOn>,
}

fn new_id(text: &str) -> Result<(u16, i32), &'static str> {
    let pair = text.split_once('=').and_then(|(id, new)| id.trim().parse().ok().zip(new.trim().parse().ok()));
    pair.ok_or("give an id and its new value, such as 255=1")
}

impl Places {
    pub fn add_to(&self, listing: Listing) -> Listing {
        let source = self.masks.as_ref().map(Masks::new).or(self.mask_column.as_ref().map(Masks::in_column));
        let masks = |masks: Masks| {
            masks
                .with(self.mask_suffix.as_ref(), Masks::suffix)
                .with(self.image_suffix.as_ref(), Masks::image_suffix)
                .with(self.mask_column.as_ref(), Masks::column)
                .with(self.mask_ignore, Masks::ignore)
                .with(self.masks_from_one.then_some(()), |masks, ()| masks.count_from_one())
                .remap(self.mask_remap.iter().copied())
        };
        listing
            .with(source.map(masks), Listing::masks)
            .with(self.boxes.as_ref(), Listing::boxes)
            .clip_boxes(self.clip_boxes)
    }
}
