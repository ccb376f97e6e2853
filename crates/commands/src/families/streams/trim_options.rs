//! The options that XADD and XTRIM share.

use stream::{References, Threshold, Trim};

use super::ids;
use crate::{Args, Error, Result};

/// The most entries that `~` removes unless LIMIT says otherwise.
const DEFAULT_LIMIT_ENTRIES: usize = 10_000;

const REFERENCES: &[(&str, References)] = &[
    ("KEEPREF", References::Keep),
    ("DELREF", References::Delete),
    ("ACKED", References::Respect),
];

/// Takes KEEPREF, DELREF or ACKED, unless one was given before.
#[inline]
pub fn take_references(args: &mut Args, references: &mut Option<References>) -> bool {
    references.is_none() && {
        *references = args.choice(REFERENCES);
        references.is_some()
    }
}

#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<usize>,
    references: Option<References>,
}

impl TrimOptions {
    /// Takes the next option if it is one of these.
    #[inline]
    pub fn take(&mut self, args: &mut Args) -> Result<bool> {
        if args.option("MAXLEN", 1) {
            self.take_operator(args)?;
            let len = not_negative(args, "ERR The MAXLEN argument must be >= 0.")?;
            self.threshold = Some(Threshold::MaxLen(len));
        } else if args.option("MINID", 1) {
            self.take_operator(args)?;
            self.threshold = Some(Threshold::MinId(ids::parse(args.bytes()?)?));
        } else if args.option("LIMIT", 1) {
            self.limit = Some(not_negative(args, "ERR The LIMIT argument must be >= 0.")?);
        } else {
            return Ok(take_references(args, &mut self.references));
        }
        Ok(true)
    }

    fn take_operator(&mut self, args: &mut Args) -> Result {
        if self.threshold.is_some() {
            return Err(Error::new(
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
            ));
        }
        self.is_approximate = args.option("~", 1);
        if !self.is_approximate {
            args.option("=", 1);
        }
        Ok(())
    }

    /// `~` only brings a limit: up to that, trimming is always exact.
    #[inline]
    pub fn finish(self, is_required: bool) -> Result<Option<Trim>> {
        let error = match (self.threshold, self.limit) {
            (None, Some(1..)) => {
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy"
            }
            (None, _) if is_required => {
                "ERR syntax error, XTRIM must be called with a trimming strategy"
            }
            (_, Some(_)) if !self.is_approximate => {
                "ERR syntax error, LIMIT cannot be used without the special ~ option"
            }
            (threshold, limit) => {
                let limit = match limit {
                    None if self.is_approximate => DEFAULT_LIMIT_ENTRIES,
                    None | Some(0) => usize::MAX,
                    Some(limit) => limit,
                };
                let references = self.references.unwrap_or_default();
                return Ok(threshold.map(|threshold| Trim { threshold, limit, references }));
            }
        };
        Err(Error::new(error))
    }
}

fn not_negative(args: &mut Args, error: &'static str) -> Result<usize> {
    usize::try_from(args.integer()?).map_err(|_| Error::new(error))
}
