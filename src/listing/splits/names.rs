//! The usual names of a data set's splits.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Train,
    Validation,
    Test,
    Predict,
}

/// Where a folder has several of one role, the earlier name is taken.
const NAMES: [(&str, Role); 14] = [
    ("train", Role::Train),
    ("training", Role::Train),
    ("val", Role::Validation),
    ("dev", Role::Validation),
    ("valid", Role::Validation),
    ("validate", Role::Validation),
    ("validation", Role::Validation),
    ("eval", Role::Validation),
    ("evaluation", Role::Validation),
    ("test", Role::Test),
    ("testing", Role::Test),
    ("predict", Role::Predict),
    ("pred", Role::Predict),
    ("prediction", Role::Predict),
];
/// The half of Omniglot that `images_background` leaves. It has none for validation.
pub(crate) const OMNIGLOT_TEST: &str = "images_evaluation";
/// Words that may stand before or after a split's name.
const FILLERS: [&str; 7] = ["meta", "set", "data", "images", "imgs", "split", "seg"];

/// The role of a name such as `Valid`, `test_set` or `train2017`.
pub(crate) fn role_of(name: &str) -> Option<Role> {
    role_and_rank(name).map(|(role, _)| role)
}

/// The same, with the name's rank among those of its role.
pub(super) fn role_and_rank(name: &str) -> Option<(Role, usize)> {
    let name = name.to_lowercase();
    match &*name {
        "images_background" | "base" => return Some((Role::Train, 2 * NAMES.len())),
        OMNIGLOT_TEST | "novel" => return Some((Role::Test, 2 * NAMES.len())),
        _ => {}
    }
    let letters: String =
        name.trim_end_matches(|c: char| c.is_ascii_digit()).split(['_', '-', ' ']).collect();
    let without = |filler| letters.strip_suffix(filler).or_else(|| letters.strip_prefix(filler));
    let core = FILLERS.into_iter().find_map(without).unwrap_or(&letters);
    let position = NAMES.iter().position(|(usual, _)| *usual == core)?;
    let rank = if name == core { position } else { NAMES.len() + position };
    Some((NAMES[position].1, rank))
}

/// Whether each name has a split as one of its words, for training and for more, as `DIV2K_train_HR` and
/// `DIV2K_valid_HR` have, or `trainA` and `testA`.
pub(crate) fn all_mention_splits(names: &[String]) -> bool {
    let mentioned = |name: &String| {
        let mut words = name.split(['_', '-', ' ']);
        words.find_map(|word| role_of(word).or_else(|| role_of(word.strip_suffix(['A', 'B'])?)))
    };
    let Some(roles) = names.iter().map(mentioned).collect::<Option<Vec<_>>>() else { return false };
    roles.contains(&Role::Train) && roles.iter().any(|&role| role != Role::Train)
}

/// Whether folders of these names are splits, and no classes. One of them may be a class: CIFAR-100
/// has `train`.
pub(crate) fn are_splits<'a>(names: impl IntoIterator<Item = &'a str>) -> bool {
    let roles: Vec<_> = names.into_iter().map(role_of).collect();
    let has = |role| roles.contains(&Some(role));
    let has_training_and_more = has(Role::Train) && (has(Role::Validation) || has(Role::Test));
    let has_nothing_else = !roles.contains(&None) && roles.iter().any(|&role| role != roles[0]);
    has_training_and_more || has_nothing_else
}
