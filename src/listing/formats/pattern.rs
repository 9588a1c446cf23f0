//! Patterns of names such as `train-{000..146}.tar` and `{train,val}.tar`.

use crate::error::{Result, require};

const MOST_NAMES: usize = 1 << 20;

/// The names that a pattern stands for, in its order. It is `None` if there are no such braces.
pub(crate) fn expand(pattern: &str) -> Result<Option<Vec<String>>> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('{')
        && let Some((inside, after)) = after.split_once('}')
    {
        let Some(choices) = choices(inside) else { return Ok(None) };
        let choices: Vec<String> = choices.take(MOST_NAMES + 1).collect();
        require!(
            names.len() * choices.len() <= MOST_NAMES,
            "{pattern}: the pattern stands for over {MOST_NAMES} files"
        );
        names = names
            .iter()
            .flat_map(|name| choices.iter().map(move |choice| format!("{name}{before}{choice}")))
            .collect();
        rest = after;
    }
    Ok((rest != pattern).then(|| names.into_iter().map(|name| name + rest).collect()))
}

fn choices(inside: &str) -> Option<Box<dyn Iterator<Item = String> + '_>> {
    if inside.contains(',') {
        return Some(Box::new(inside.split(',').map(String::from)));
    }
    let (first, last) = inside.split_once("..")?;
    let width = first.len();
    let numbers =
        Some(first.parse::<u64>().ok()?..=last.parse().ok()?).filter(|numbers| !numbers.is_empty())?;
    Some(Box::new(numbers.map(move |number| format!("{number:0width$}"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_expand_as_in_a_shell() {
        let names = |pattern| expand(pattern).unwrap().map(|names| names.join(" "));
        assert_eq!(names("{a,b}-{09..10}.tar").unwrap(), "a-09.tar a-10.tar b-09.tar b-10.tar");
        assert_eq!(names("{9..10}").unwrap(), "9 10");
        assert_eq!([names("a.tar"), names("{a}.tar"), names("{2..1}")], [None, None, None]);
        assert!(expand("{0..99999999999}").is_err());
    }
}
