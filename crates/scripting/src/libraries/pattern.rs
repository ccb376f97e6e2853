//! Lua 5.1's patterns. The stock matcher recurses without limit, and can't be killed while it
//! backtracks.

use std::ops::Range;

use crate::lua::{Lua, Result};

const MAX_CAPTURES: usize = 32;

/// Repetitions and captures that one match may have pending.
const MAX_DEPTH_LEVELS: usize = 1000;

#[derive(Clone, Copy)]
enum Capture {
    Open { start: usize },
    Closed { start: usize, end: usize },
    Position(usize),
}

pub(super) struct Matcher<'a> {
    lua: Lua<'a>,
    subject: &'a [u8],
    pattern: &'a [u8],
    captures: Vec<Capture>,
}

/// Where a match ends, if there is one.
type End = Result<Option<usize>>;

impl<'a> Matcher<'a> {
    pub(super) fn new(lua: Lua<'a>, subject: &'a [u8], pattern: &'a [u8]) -> Self {
        Self { lua, subject, pattern: super::until_nul(pattern), captures: Vec::new() }
    }

    /// Matches at exactly this offset.
    pub(super) fn match_at(&mut self, start: usize) -> End {
        self.captures.clear();
        self.resume(start, 0, 0)
    }

    /// Finds the first match from this offset on.
    pub(super) fn search(&mut self, from: usize) -> Result<Option<Range<usize>>> {
        for start in from..=self.subject.len() {
            if let Some(end) = self.match_at(start)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    /// Matches the pattern from offset `item` on against the subject from offset `at` on.
    fn resume(&mut self, mut at: usize, mut item: usize, depth: usize) -> End {
        if depth > MAX_DEPTH_LEVELS {
            return Err(self.lua.error("pattern too complex"));
        }
        loop {
            self.lua.work(1)?;
            let advanced = match self.pattern[item..] {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.subject.len()).then_some(at)),
                [b'(', b')', ..] => return self.open(Capture::Position(at), at, item + 2, depth),
                [b'(', ..] => return self.open(Capture::Open { start: at }, at, item + 1, depth),
                [b')', ..] => return self.close(at, item + 1, depth),
                [b'%', b'b', open, close, ..] => {
                    self.balanced(at, open, close)?.map(|end| (end, item + 4))
                }
                [b'%', b'b', ..] => return Err(self.lua.error("unbalanced pattern")),
                [b'%', b'f', b'[', ..] => {
                    let set = self.class_at(item + 2)?;
                    let byte = |at: usize| self.subject.get(at).copied().unwrap_or(0);
                    let is_frontier = !is_in(set, byte(at.wrapping_sub(1))) && is_in(set, byte(at));
                    is_frontier.then_some((at, item + 2 + set.len()))
                }
                [b'%', b'f', ..] => {
                    return Err(self.lua.error("missing '[' after '%f' in pattern"));
                }
                [b'%', digit @ b'0'..=b'9', ..] => {
                    self.repeated(at, digit)?.map(|end| (end, item + 2))
                }
                _ => {
                    let class = self.class_at(item)?;
                    let next = item + class.len();
                    let fits = self.subject.get(at).is_some_and(|&byte| is_in(class, byte));
                    match self.pattern.get(next) {
                        Some(b'*') => return self.longest(class, at, 0, next + 1, depth),
                        Some(b'+') => return self.longest(class, at, 1, next + 1, depth),
                        Some(b'-') => return self.shortest(class, at, next + 1, depth),
                        Some(b'?') => {
                            if fits && let Some(end) = self.resume(at + 1, next + 1, depth + 1)? {
                                return Ok(Some(end));
                            }
                            Some((at, next + 1))
                        }
                        _ => fits.then_some((at + 1, next)),
                    }
                }
            };
            let Some(position) = advanced else { return Ok(None) };
            (at, item) = position;
        }
    }

    /// The text of the single-character class at this offset.
    #[inline]
    fn class_at(&self, item: usize) -> Result<&'a [u8]> {
        let rest = &self.pattern[item..];
        match rest {
            [b'%'] => Err(self.lua.error("malformed pattern (ends with '%')")),
            [b'%', ..] => Ok(&rest[..2]),
            [b'[', ..] => {
                // The first member may be a `]`.
                let mut end = if rest.get(1) == Some(&b'^') { 2 } else { 1 };
                while let Some(&member) = rest.get(end) {
                    end += if member == b'%' { 2 } else { 1 };
                    if rest.get(end) == Some(&b']') {
                        return self.lua.work(end).map(|()| &rest[..=end]);
                    }
                }
                Err(self.lua.error("malformed pattern (missing ']')"))
            }
            _ => Ok(&rest[..1]),
        }
    }

    fn longest(&mut self, class: &[u8], at: usize, least: usize, item: usize, depth: usize) -> End {
        let mut most = at;
        while self.subject.get(most).is_some_and(|&byte| is_in(class, byte)) {
            self.lua.work(class.len())?;
            most += 1;
        }
        for at in (at + least..=most).rev() {
            if let Some(end) = self.resume(at, item, depth + 1)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn shortest(&mut self, class: &[u8], mut at: usize, item: usize, depth: usize) -> End {
        loop {
            let end = self.resume(at, item, depth + 1)?;
            if end.is_some() || !self.subject.get(at).is_some_and(|&byte| is_in(class, byte)) {
                return Ok(end);
            }
            self.lua.work(class.len())?;
            at += 1;
        }
    }

    fn open(&mut self, capture: Capture, at: usize, item: usize, depth: usize) -> End {
        if self.captures.len() == MAX_CAPTURES {
            return Err(self.lua.error("too many captures"));
        }
        self.captures.push(capture);
        let end = self.resume(at, item, depth + 1)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    fn close(&mut self, at: usize, item: usize, depth: usize) -> End {
        let mut captures = self.captures.iter().copied().enumerate();
        let innermost = captures.rfind(|(_, capture)| matches!(capture, Capture::Open { .. }));
        let Some((index, Capture::Open { start })) = innermost else {
            return Err(self.lua.error("invalid pattern capture"));
        };
        self.captures[index] = Capture::Closed { start, end: at };
        let end = self.resume(at, item, depth + 1)?;
        if end.is_none() {
            self.captures[index] = Capture::Open { start };
        }
        Ok(end)
    }

    fn balanced(&self, at: usize, open: u8, close: u8) -> End {
        if self.subject.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1;
        for (offset, &byte) in self.subject.iter().enumerate().skip(at + 1) {
            self.lua.work(1)?;
            unclosed += if byte == close { -1 } else { i64::from(byte == open) };
            if unclosed == 0 {
                return Ok(Some(offset + 1));
            }
        }
        Ok(None)
    }

    /// Matches the text of an earlier capture.
    fn repeated(&self, at: usize, digit: u8) -> End {
        match self.captures.get(usize::from(digit.wrapping_sub(b'1'))) {
            Some(&Capture::Closed { start, end }) => {
                self.lua.work(end - start)?;
                let is_repeated = self.subject[at..].starts_with(&self.subject[start..end]);
                Ok(is_repeated.then_some(at + end - start))
            }
            Some(Capture::Position(_)) => Ok(None),
            _ => Err(self.lua.error("invalid capture index")),
        }
    }

    /// Pushes one capture of the latest match. Without any, the first is the whole match.
    pub(super) fn push_capture(&self, index: usize, whole: &Range<usize>) -> Result {
        match self.captures.get(index) {
            Some(&Capture::Closed { start, end }) => {
                self.lua.push_string(&self.subject[start..end])
            }
            Some(&Capture::Position(at)) => {
                self.lua.push_number((at + 1) as f64);
                Ok(())
            }
            Some(Capture::Open { .. }) => Err(self.lua.error("unfinished capture")),
            None if index == 0 => self.lua.push_string(&self.subject[whole.clone()]),
            None => Err(self.lua.error("invalid capture index")),
        }
    }

    /// Pushes every capture, and at least `least` values. Returns how many.
    pub(super) fn push_captures(&self, least: usize, whole: &Range<usize>) -> Result<i32> {
        let count = self.captures.len().max(least);
        // An error needs a few slots too.
        if !self.lua.reserve(count + 4) {
            return Err(self.lua.error("stack overflow (too many captures)"));
        }
        (0..count).try_for_each(|index| self.push_capture(index, whole))?;
        Ok(count as i32)
    }
}

#[inline]
fn is_in(class: &[u8], byte: u8) -> bool {
    match *class {
        [only] => only == b'.' || only == byte,
        [b'%', name] => is_in_named(name, byte),
        [_, b'^', ref members @ .., _] => !is_in_set(members, byte),
        [_, ref members @ .., _] => is_in_set(members, byte),
        [] => false,
    }
}

fn is_in_set(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (is_member, length) = match *members {
            [] => return false,
            [b'%', name, ..] => (is_in_named(name, byte), 2),
            [low, b'-', high, ..] => ((low..=high).contains(&byte), 3),
            [only, ..] => (only == byte, 1),
        };
        if is_member {
            return true;
        }
        members = &members[length..];
    }
}

/// A capital letter names the complement of its class. Other bytes stand for themselves.
fn is_in_named(name: u8, byte: u8) -> bool {
    let is_member = match name.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return name == byte,
    };
    is_member != name.is_ascii_uppercase()
}
