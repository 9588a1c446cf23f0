//! The library advises in its own terms. Here each piece of advice gets its flag.

/// What the library says, and what the command says in its place.
const PHRASES: &[(&str, &str)] = &[
    ("set RANK=0 and WORLD_SIZE=1", "give --shard 0/1"),
    ("set on_error(Skip)", "give --skip-errors"),
    ("raise max_skips", "raise --max-skips"),
    ("raise max_batch_bytes", "raise --max-batch-mb"),
    ("with Model::output", "with --output"),
    ("with ImageSet::unlabelled", "with --split predict"),
    ("set SlideReader::resize", "give --resize"),
    ("with PatchSet::import", "with --slide"),
    ("with with_mpp or", "with --slide-mpp or"),
    ("set zero_based(true)", "give --zero-based"),
];

pub fn in_flags(message: &str) -> String {
    PHRASES.iter().fold(message.to_owned(), |message, (setting, flag)| message.replace(setting, flag))
}
