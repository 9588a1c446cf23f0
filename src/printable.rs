//! What every error and warning goes through on its way to becoming text.

/// The text as this crate shows it: URLs have no user, password or query, and control characters are
/// escaped, so that a name in the data can neither break a line nor steer a terminal.
///
/// ```
/// let shown = tch_feed::printable("cannot read https://me:secret@example.org/a.tar?sig=secret, sorry\n");
/// assert_eq!(shown, r"cannot read https://example.org/a.tar, sorry\n");
/// ```
pub fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in without_secrets(text, ends_a_word).chars() {
        if character.is_control() {
            escaped.extend(character.escape_debug())
        } else {
            escaped.push(character)
        }
    }
    escaped
}

/// A path without the secrets of any URL in it. Unlike a URL in a sentence, this one may hold spaces.
pub(crate) fn path_without_secrets(path: &std::path::Path) -> std::path::PathBuf {
    match path.to_str() {
        Some(text) => without_secrets(text, |_| false).into(),
        None => path.into(),
    }
}

fn ends_a_word(character: char) -> bool {
    character.is_whitespace() || character == '"'
}

/// Where the first URL in the text goes on after its scheme and slashes.
fn after_scheme(text: &str) -> Option<usize> {
    // A URL that was taken for a path may have lost one of its slashes.
    let (colon, _) = text.match_indices(":/").find(|&(colon, _)| {
        let before = text[..colon].rsplit(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        // One letter is a drive of Windows.
        before.len() > 1
    })?;
    Some(text.len() - text[colon + 1..].trim_start_matches('/').len())
}

fn without_secrets(mut text: &str, ends_url: fn(char) -> bool) -> String {
    let mut clean = String::with_capacity(text.len());
    while let Some(start) = after_scheme(text) {
        let (before, rest) = text.split_at(start);
        let word = rest.split(ends_url).next().unwrap_or_default();
        let url = word.trim_end_matches([':', ';', ',', ')', '\'']);
        let mut kept = without_user(url);
        // In a bucket's key a question mark is a character like any other, unless parameters follow it.
        let is_plain_key = (before.ends_with("s3://") || before.ends_with("gs://")) && !kept.contains('=');
        if !is_plain_key {
            kept = kept.split('?').next().unwrap_or_default();
        }
        clean += before;
        // Its path may hold other URLs, as a list's row does once it is joined to the list's own.
        while let Some(start) = after_scheme(kept) {
            clean += &kept[..start];
            kept = without_user(&kept[start..]);
        }
        clean += kept;
        text = &rest[url.len()..];
    }
    clean + text
}

/// Takes a URL from after its scheme.
fn without_user(url: &str) -> &str {
    let authority = url.split(['/', '?']).next().unwrap_or_default();
    if let Some(at) = authority.rfind('@') {
        return &url[at + 1..];
    }
    // What follows the colon is a port, or else a password that goes on past a `/`, as those of AWS may.
    let is_cut_password = !authority.starts_with('[')
        && authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    match url.split_once('@') {
        Some((_, rest)) if is_cut_password => rest,
        _ => url,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_lose_their_secrets_and_other_text_stays() {
        for (text, shown) in [
            ("http://me:SECRET@host:80/a.tar?sig=SECRET: no such file", "http://host:80/a.tar: no such file"),
            ("HTTPS://SECRET@host/a?SECRET", "HTTPS://host/a"),
            ("such as ./http:/me:SECRET@host/a?b=SECRET; give", "such as ./http:/host/a; give"),
            ("s3://KEY:SEC/RET@bucket/why?.png", "s3://bucket/why?.png"),
            ("\"ftp://me:SEC@RET@host/a?x=SECRET,0\" and az://c?sig=SECRET", "\"ftp://host/a\" and az://c"),
            ("http://host/list/http://me:SECRET@other/a", "http://host/list/http://other/a"),
            ("http://[::1]:80/photo@2x.png", "http://[::1]:80/photo@2x.png"),
            ("http://host:80/photo@2x.png", "http://host:80/photo@2x.png"),
            ("C:/me@home/why?.png or ü:/", "C:/me@home/why?.png or ü:/"),
        ] {
            assert_eq!(printable(text), shown);
        }
        assert_eq!(path_without_secrets("http://h/a b?c=d SECRET".as_ref()).to_str(), Some("http://h/a b"));
    }
}
