//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` to escape.

/// Takes time proportional to the two lengths multiplied at worst, never exponential.
pub fn matches(mut pattern: &[u8], mut text: &[u8]) -> bool {
    if text.is_empty() {
        // As in Redis, where `**` does not find the empty key.
        return matches!(pattern, b"" | b"*");
    }
    // Only the latest star ever needs to take more: what follows it, and the text it has left.
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        match (pattern, text) {
            ([b'*'], _) | ([], []) => return true,
            ([b'*', rest @ ..], _) => (pattern, retry) = (rest, Some((rest, text))),
            ([_, ..], [byte, later @ ..]) if let Some(rest) = match_one(pattern, *byte) => {
                (pattern, text) = (rest, later);
            }
            _ => match retry {
                Some((rest, [_, later @ ..])) => {
                    (pattern, text, retry) = (rest, later, Some((rest, later)));
                }
                _ => return false,
            },
        }
    }
}

/// Returns the rest of the pattern if its first element matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    match pattern {
        [b'?', rest @ ..] => Some(rest),
        [b'[', b'^', class @ ..] => Some(match_class(class, byte)).filter(|m| !m.0).map(|m| m.1),
        [b'[', class @ ..] => Some(match_class(class, byte)).filter(|m| m.0).map(|m| m.1),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (*literal == byte).then_some(rest),
        [] => None,
    }
}

/// Whether the class has `byte`, and what follows it. An open class ends with the pattern.
fn match_class(mut class: &[u8], byte: u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (low, high, rest) = match class {
            [] => return (found, class),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', one, rest @ ..] => (one, one, rest),
            [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
            [one, rest @ ..] => (one, one, rest),
        };
        found |= (*low..=*high).contains(&byte);
        class = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn matches_each_kind_of_element() {
        for (pattern, yes, no) in [
            ("a*c*", "abxcd", "abx"),
            ("h?llo", "hello", "hllo"),
            ("[c-a]x", "bx", "dx"),
            ("[^ab]", "c", "a"),
            (r"\*[\]]", "*]", "a]"),
            ("a[bc", "ac", "a["),
            ("a\\", "a\\", "a"),
        ] {
            assert!(matches(pattern.as_bytes(), yes.as_bytes()), "{pattern} {yes}");
            assert!(!matches(pattern.as_bytes(), no.as_bytes()), "{pattern} {no}");
        }
    }

    #[test]
    fn many_stars_do_not_explode() {
        assert!(!matches(format!("{}b", "a*".repeat(200)).as_bytes(), &[b'a'; 2000]));
    }
}
