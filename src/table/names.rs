//! The names of columns.

/// Column names match whatever their case, spaces, hyphens and underscores.
pub(super) fn plain(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase)
}

pub(crate) fn is_one_of(name: &str, names: &[&str]) -> bool {
    names.iter().any(|other| plain(name).eq(plain(other)))
}
