//! Each parser as a user reaches it, with its plain version beside it where there is one.

use std::fs::{self, File};
use std::time::SystemTime;

use tch_feed::images::{ImageReader, ImageSet, Targets};
use tch_feed::provider::Libsvm;
use tch_feed::slides::{Patch, PatchSet, SlideReader};
use tch_feed::tch::Tensor;
use tch_feed::{LoaderBuilder, Result, Shard};

use crate::fixtures::pyramid::Pyramid;
use crate::fixtures::{Folder, archives, encode, jpeg, photo, raw};

pub trait Target: Send + Sync {
    fn seeds(&self) -> Vec<Vec<u8>>;
    /// Panics on a wrong result.
    fn read(&self, bytes: &[u8]) -> Result<()>;
}

pub fn named(name: &str) -> Option<Box<dyn Target>> {
    Some(match name {
        "jpeg" => Box::new(Jpeg),
        "tiff" => Box::new(Tiff(Folder::new())),
        "tables" => Box::new(Tables(Folder::pictures("a.png b.png c/d.png"))),
        "libsvm" => Box::new(Rows(Folder::new())),
        "tar" => Box::new(Tar(Folder::new())),
        "index" => Box::new(Index::new()),
        _ => return None,
    })
}

fn batches<B: 'static>(builder: LoaderBuilder<B>, epochs: u64) -> Result<Vec<B>> {
    let loader = builder.threads(1).fetch_bytes(0).max_batch_bytes(1 << 20).build()?;
    (0..epochs).flat_map(|number| loader.epoch(number).take(4)).collect()
}

fn drain(set: ImageSet) -> Result<()> {
    batches(ImageReader::eval(set, 2).max_pixels(1 << 12).loader(), 1).map(drop)
}

struct Jpeg;

impl Target for Jpeg {
    fn seeds(&self) -> Vec<Vec<u8>> {
        // The first goes to the scalar decoder, and the others have enough blocks for the lanes.
        let smooth = |width, height| image::imageops::blur(&photo(width, height, 2), 4.0);
        let images = [photo(33, 20, 1), photo(96, 88, 3), smooth(136, 128), smooth(240, 224)];
        images.iter().flat_map(|image| (0..6).map(|variant| jpeg(image, variant))).collect()
    }

    /// Our decoder must fare as libjpeg-turbo does, from the file and from cached coefficients.
    fn read(&self, bytes: &[u8]) -> Result<()> {
        let file = bytes.to_vec();
        let set = ImageSet::from_bytes(vec![0; 1000], move |_| Ok(file.clone()))?;
        let reader = ImageReader::train(set, 6).format(raw()).max_pixels(1 << 16).exif_orientation(true);
        let reader = reader.dct_downscale(bytes.len().is_multiple_of(2));
        let images = |own, cache_bytes| -> Result<Tensor> {
            let builder = reader.clone().own_jpeg_decoder(own).loader().cache_bytes(cache_bytes);
            let loader = builder.shard(Shard::new(0, 500)?).threads(1).fetch_bytes(0).batch_size(2);
            Ok(loader.overlap_epochs(false).build()?.epoch(0).next().expect("it has a batch")?.images)
        };
        // The pixels of a thousand do not fit, so an image is drawn from its coefficients.
        let ours = images(true, if bytes.len().is_multiple_of(3) { 1 << 19 } else { 0 });
        let plain = images(false, 0);
        if let (Ok(ours), Ok(plain)) = (&ours, &plain) {
            assert!(ours == plain, "the decoders differ");
        }
        ours.and(plain).map(drop)
    }
}

struct Tiff(Folder);

impl Target for Tiff {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let pyramid = |number: usize| Pyramid {
            size: (40, 24),
            tile: (32, 16),
            big: number & 1 != 0,
            aperio: number & 2 != 0,
            shared_tables: number & 4 != 0,
            variant: number % 3,
            ..Pyramid::default()
        };
        (0..8).map(|number| pyramid(number).bytes()).collect()
    }

    fn read(&self, bytes: &[u8]) -> Result<()> {
        let patches = [Patch::new(0, 25, 9), Patch::new(0, 0, 0), Patch::new(0, 3, 5).level(1)];
        let set = PatchSet::new([self.0.write("slide.tif", bytes)], patches)?;
        batches(SlideReader::eval(set, 8).loader().cache_bytes(0), 1).map(drop)
    }
}

struct Tables(Folder);

impl Target for Tables {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let tables = [
            "title\r\n,path,label\r\n0,\"a.png\",1.0\r\n1,b.png,2\r\n",
            "a.png cat\nc/d.png dog\n",
            "\u{feff}File;Class;Split\na.png;é;train\n;;\nb.png;2;val\n",
            "image\tlabels\na.png\t1 2\nb.png\t[0, 3]\n",
            "slide;x;y;level;size;label;slide_mpp\na.svs;1;2;0;8;0,5;0.5\n",
        ];
        tables.map(Vec::from).into()
    }

    /// It fails if no reader takes the table.
    fn read(&self, bytes: &[u8]) -> Result<()> {
        let path = self.0.write("table.csv", bytes);
        let listing = || self.0.listing("table.csv");
        let outcomes = [
            ImageSet::list(&path).map(drop),
            listing().targets(Targets::MultiLabel).read().map(drop),
            listing().targets(Targets::Values).read().map(drop),
            self.0.listing("c").classes_from(&path).read().map(drop),
            PatchSet::table(&path).map(drop),
        ];
        outcomes.into_iter().reduce(Result::or).expect("there are readers")
    }
}

struct Rows(Folder);

impl Target for Rows {
    fn seeds(&self) -> Vec<Vec<u8>> {
        ["+1 qid:3 1:0.5 7:-2e3 # x\r\n-1 2:1\n", "0 1:1 22:.25\n\n2\t3:12345678.9e-3\n1\n"]
            .map(Vec::from)
            .into()
    }

    fn read(&self, bytes: &[u8]) -> Result<()> {
        let file = Libsvm::new([self.0.write("rows", bytes)]);
        let with_dim = file.clone().dim(30).eval().and_then(|reader| batches(reader.loader(), 1));
        let without = file.train().and_then(|reader| batches(reader.loader().batch_size(2), 1));
        with_dim.or(without).map(drop)
    }
}

fn shard(names: [&str; 4], labels: [&str; 2]) -> Vec<u8> {
    let image = encode(&photo(2, 2, 0), "png");
    let contents = [image.clone(), labels[0].into(), image, labels[1].into()];
    archives::tar(&names.map(String::from).into_iter().zip(contents).collect::<Vec<_>>())
}

struct Tar(Folder);

impl Target for Tar {
    fn seeds(&self) -> Vec<Vec<u8>> {
        let long = "long/".repeat(25);
        vec![
            shard(["0.png", "0.cls", "1.png", "1.cls"], ["1", "0"]),
            shard([&format!("{long}0.png"), &format!("{long}0.txt"), "1.png", "1.txt"], ["cat", "dog"]),
            shard(["a/0.png", "README", "b/1.png", "LICENSE"], ["", ""]),
        ]
    }

    /// Hardly any changed header would keep its checksum, so each gets a new one.
    fn read(&self, bytes: &[u8]) -> Result<()> {
        let mut bytes = bytes.to_vec();
        for block in bytes.as_chunks_mut::<512>().0.iter_mut().filter(|block| &block[257..262] == b"ustar") {
            block[148..156].fill(b' ');
            let sum: u32 = block.iter().map(|&byte| u32::from(byte)).sum();
            block[148..156].copy_from_slice(format!("{sum:07o}\0").as_bytes());
        }
        let _ = fs::remove_dir_all(self.0.path(".cache"));
        self.0.write("shard.tar", bytes);
        drain(self.0.listing("shard.tar").read()?)
    }
}

struct Index(Folder);

impl Index {
    /// An index holds its shard's time of change, which must be the same in every run.
    fn new() -> Self {
        let folder = Folder::new();
        let path = folder.write("shard.tar", shard(["0.png", "0.txt", "1.png", "1.txt"], ["é", "dog"]));
        File::open(path).and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH)).expect("a new file");
        Self(folder)
    }
}

impl Target for Index {
    fn seeds(&self) -> Vec<Vec<u8>> {
        self.0.listing("shard.tar").write_indexes().expect("a sound shard");
        let index = fs::read(self.0.path("shard.tar.index")).expect("an index beside it");
        vec![index[..index.len() - 4].into()]
    }

    /// It is given the right checksum.
    fn read(&self, bytes: &[u8]) -> Result<()> {
        self.0.write("shard.tar.index", [bytes, &crc32fast::hash(bytes).to_le_bytes()].concat());
        drain(self.0.listing("shard.tar").read()?)
    }
}
