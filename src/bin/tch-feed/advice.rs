//! The library advises in its own terms. Here each piece of advice gets its flag.

/// What the library says, and what the command says in its place.
const PHRASES: &[(&str, &str)] = &[
    ("set RANK=0 and WORLD_SIZE=1", "give --shard 0/1"),
    ("set on_error(Skip)", "give --skip-errors"),
    ("raise max_skips", "raise --max-skips"),
    ("raise max_batch_bytes", "raise --max-batch-mb"),
    ("with Model::output", "with --output"),
    ("with ImageSet::unlabelled", "with --split predict"),
    ("with Listing::unlabelled", "with --split predict"),
    ("with ImageSet::split", "with --split"),
    ("as the split", "with --split"),
    ("with ImageSet::with_classes", "with --classes"),
    ("set the first label to", "give --first-label"),
    ("set Listing::root to", "give --root"),
    ("with Listing::root", "with --root"),
    ("set Listing::extension to", "give --extension"),
    ("with Listing::extension", "with --extension"),
    ("set Listing::path_column to", "give --path-column"),
    ("with Listing::path_column", "with --path-column"),
    ("set Listing::targets to", "give --targets"),
    ("with Listing::label_columns", "with --label-column A,B"),
    ("with Listing::label_column", "with --label-column"),
    ("with ImageSet::with_value_range", "with --value-range LOW,HIGH"),
    ("set Listing::anonymous", "give --anonymous"),
    ("with Listing::cache_folder", "with --cache-dir"),
    ("Masks::suffix", "--mask-suffix"),
    ("Masks::image_suffix", "--image-suffix"),
    ("Masks::remap", "--mask-remap"),
    ("Masks::ignore", "--mask-ignore"),
    ("ImageReader::exif_orientation", "--exif-orientation"),
    ("Validation::max_scores", "--max-scores"),
    ("with Listing::targets", "with --targets"),
    ("raise max_pixels", "raise --max-pixels"),
    ("use cache_bytes in place of on_device", "give --cache-mb in place of --on-device"),
    ("a root, columns and an extension are", "--root, --path-column, --label-column and --extension are"),
    ("a split is of a folder", "--split is for a folder"),
    ("set SlideReader::resize", "give --resize"),
    ("with PatchSet::import", "with --slide"),
    ("with with_mpp or", "with --slide-mpp or"),
    ("set zero_based(true)", "give --zero-based"),
];

pub fn in_flags(message: &str) -> String {
    PHRASES.iter().fold(message.to_owned(), |message, (setting, flag)| message.replace(setting, flag))
}
