//! The library advises in its own terms. Here each piece of advice gets its flag.

/// What the library says, and what the command says in its place.
const PHRASES: &[(&str, &str)] = &[("set RANK=0 and WORLD_SIZE=1", "give --shard 0/1")];

pub fn in_flags(message: &str) -> String {
    PHRASES.iter().fold(message.to_owned(), |message, (setting, flag)| message.replace(setting, flag))
}
