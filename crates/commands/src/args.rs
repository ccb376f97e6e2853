//! Reads a command's arguments from left to right.

use resp::{Words, parse_integer};

use crate::{Error, Result};

#[derive(Clone, Copy)]
pub struct Args<'a> {
    words: Words<'a>,
    next: usize,
}

impl<'a> Args<'a> {
    /// The arguments of a request whose name takes `name_words` words.
    #[inline]
    pub fn new(words: Words<'a>, name_words: usize) -> Self {
        Self { words, next: name_words }
    }

    /// The whole request, with the command's name.
    #[inline]
    pub fn request(&self) -> Words<'a> {
        self.words
    }

    /// The arguments not yet read.
    #[inline]
    pub fn rest(&self) -> Words<'a> {
        self.words.skip(self.next)
    }

    #[inline]
    pub fn remaining(&self) -> usize {
        self.words.len() - self.next
    }

    #[inline]
    pub fn peek(&self) -> Option<&'a [u8]> {
        self.words.get(self.next)
    }

    /// The next argument. A missing one is a syntax error.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        self.next().ok_or(Error::SYNTAX)
    }

    #[inline]
    pub fn integer(&mut self) -> Result<i64> {
        integer(self.bytes()?)
    }

    /// An integer other than the lowest, whose sign may choose a direction.
    pub fn negatable_integer(&mut self) -> Result<i64> {
        Some(self.integer()?).filter(|&number| number != i64::MIN).ok_or(Error::new(
            "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807",
        ))
    }

    /// An integer, with the command's own error for anything else.
    #[inline]
    pub fn integer_or(&mut self, error: &'static str) -> Result<i64> {
        parse_integer(self.bytes()?).ok_or(Error::new(error))
    }

    /// Takes the next argument if it is `keyword`, in any letter case.
    #[inline(always)]
    pub fn flag(&mut self, keyword: &str) -> bool {
        self.option(keyword, 0)
    }

    /// Takes `keyword` if it comes next and at least `values` arguments follow it.
    #[inline(always)]
    pub fn option(&mut self, keyword: &str, values: usize) -> bool {
        let found = self.remaining() > values && is(self.words.at(self.next), keyword);
        self.next += usize::from(found);
        found
    }

    /// Takes the next argument if it is one of the keywords, and returns what that stands for.
    #[inline]
    pub fn choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(keyword, _)| self.flag(keyword)).map(|&(_, meaning)| meaning)
    }

    /// The next `count` arguments, if there are that many.
    #[inline]
    pub fn words(&mut self, count: usize) -> Option<Words<'a>> {
        let words = (count <= self.remaining()).then(|| self.rest().slice(0..count))?;
        self.next += count;
        Some(words)
    }

    /// Fails if arguments are left over.
    #[inline]
    pub fn finish(&self) -> Result {
        if self.remaining() == 0 { Ok(()) } else { Err(Error::SYNTAX) }
    }
}

impl<'a> Iterator for Args<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let word = self.peek()?;
        self.next += 1;
        Some(word)
    }
}

#[inline]
pub fn integer(word: &[u8]) -> Result<i64> {
    parse_integer(word).ok_or(Error::NOT_INTEGER)
}

/// Whether a word is `keyword`, in any letter case. Each command needs a few of these, so the
/// usual lengths are compared as two overlapping integers.
#[inline(always)]
pub fn is(word: &[u8], keyword: &str) -> bool {
    let keyword = keyword.as_bytes();
    word.len() == keyword.len()
        && match word.len() {
            4..=8 => have_same_ends(word, keyword),
            9..=12 => have_same_ends(word, keyword) && have_same_ends(&word[4..8], &keyword[4..8]),
            _ => word.eq_ignore_ascii_case(keyword),
        }
}

/// Compares the first four bytes and the last four. Only a letter may differ, in its case bit.
#[inline(always)]
fn have_same_ends(word: &[u8], keyword: &[u8]) -> bool {
    let quad = |bytes: Option<&[u8; 4]>| u64::from(u32::from_le_bytes(*bytes.expect("four bytes")));
    let ends = |text: &[u8]| quad(text.first_chunk()) << 32 | quad(text.last_chunk());
    let each = |byte: u8| u64::from_le_bytes([byte; 8]);
    // A keyword is ASCII, so these sums carry nothing from one byte to the next.
    let from = |first: u8| (ends(keyword) | each(0x20)).wrapping_add(each(0x80 - first));
    let case_bits = (from(b'a') & !from(b'z' + 1) & each(0x80)) >> 2;
    (ends(word) ^ ends(keyword)) & !case_bits == 0
}

#[cfg(test)]
mod tests {
    #[test]
    fn keywords_match_exactly_where_the_standard_library_says() {
        for keyword in (0..16).map(|length| &"Az@[`{_~-9qRsTuV"[..length]) {
            for (at, byte) in
                (0..keyword.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte)))
            {
                let mut word = keyword.to_ascii_uppercase().into_bytes();
                word[at] = byte;
                assert_eq!(
                    super::is(&word, keyword),
                    word.eq_ignore_ascii_case(keyword.as_bytes())
                );
            }
        }
    }
}
