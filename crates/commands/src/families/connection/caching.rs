//! CLIENT TRACKING: invalidations for clients that cache values.

use resp::Reply;

use crate::command::commands;
use crate::hub::{Reads, Tracking};
use crate::{Args, Error, Node, Result, Session};

commands! {
    /// Has the node say when keys change that this connection has read, or with BCAST any keys
    /// with these prefixes.
    "client|tracking" "<ON | OFF> [REDIRECT id] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]" {
        arity: -3, flags: [NoScript, Loading, Stale], run: Session(tracking)
    }

    /// Makes the next command an exception to OPTIN or OPTOUT.
    "client|caching" "<YES | NO>" {
        arity: 3, flags: [NoScript, Loading, Stale], run: Session(caching)
    }

    /// Returns the connection that gets this one's invalidations: 0 for itself, or -1 if it has none.
    "client|getredir" "" { arity: 2, flags: [NoScript, Loading, Stale], run: Session(getredir) }

    /// Describes this connection's tracking.
    "client|trackinginfo" "" { arity: 2, flags: [NoScript, Loading, Stale], run: Session(info) }
}

fn tracking(node: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    let (mut switch, mut tracking, mut prefixes, mut given) =
        (args, Tracking::default(), Vec::new(), [false; 4]);
    args.next();
    while args.remaining() > 0 {
        if args.option("REDIRECT", 1) {
            if tracking.redirect.is_some() {
                return Err(Error::new("ERR A client can only redirect to a single other client"));
            }
            let missing = Error::new("ERR The client ID you want redirect to does not exist");
            tracking.redirect = Some(node.client(args.integer()? as u64).ok_or(missing)?.id);
        } else if args.option("PREFIX", 1) {
            prefixes.push(args.bytes()?);
        } else {
            let options = [("BCAST", 0), ("OPTIN", 1), ("OPTOUT", 2), ("NOLOOP", 3)];
            given[args.choice(&options).ok_or(Error::SYNTAX)?] = true;
        }
    }
    if !switch.choice(&[("ON", true), ("OFF", false)]).ok_or(Error::SYNTAX)? {
        node.hub.stop_tracking(session);
        reply.ok();
        return Ok(());
    }
    let [broadcasts, opts_in, opts_out, skips_own_writes] = given;
    let reads = choose_reads(session.reads, broadcasts, [opts_in, opts_out], !prefixes.is_empty())?;
    check_overlaps(session, &prefixes)?;
    if broadcasts && prefixes.is_empty() {
        prefixes.push(b"");
    }
    let prefixes = prefixes.into_iter().map(Box::from).collect();
    node.hub.track(session, reads, Tracking { prefixes, skips_own_writes, ..tracking });
    reply.ok();
    Ok(())
}

fn choose_reads(
    current: Reads,
    broadcasts: bool,
    opts: [bool; 2],
    has_prefixes: bool,
) -> Result<Reads> {
    let switching = |mode: &str| {
        Err(Error::from(format!(
            "ERR You can't switch {mode} before disabling tracking for this client, and then \
             re-enabling it with a different mode."
        )))
    };
    match (broadcasts, opts, current) {
        (false, ..) if has_prefixes => {
            Err(Error::new("ERR PREFIX option requires BCAST mode to be enabled"))
        }
        _ if current != Reads::Untracked && broadcasts != (current == Reads::Broadcast) => {
            switching("BCAST mode on/off")
        }
        (true, [false, false], _) => Ok(Reads::Broadcast),
        (true, ..) => Err(Error::new("ERR OPTIN and OPTOUT are not compatible with BCAST")),
        (_, [true, true], _) => Err(Error::new("ERR You can't use both OPTIN and OPTOUT")),
        (_, [true, _], Reads::OptOut) | (_, [_, true], Reads::OptIn) => {
            switching("OPTIN/OPTOUT mode")
        }
        (_, [true, _], _) => Ok(Reads::OptIn),
        (_, [_, true], _) => Ok(Reads::OptOut),
        _ => Ok(Reads::All),
    }
}

fn check_overlaps(session: &Session, prefixes: &[&[u8]]) -> Result {
    let details = session.client.details();
    for (index, &prefix) in prefixes.iter().enumerate() {
        let existing = details.tracking.iter().flat_map(|tracking| &tracking.prefixes);
        let existing = existing.map(|other| (&**other, "an existing"));
        let mut others =
            existing.chain(prefixes[index + 1..].iter().map(|&other| (other, "another provided")));
        if let Some((other, which)) =
            others.find(|(other, _)| other.starts_with(prefix) || prefix.starts_with(other))
        {
            let template = "ERR Prefix '{}' overlaps with {} prefix '{}'. Prefixes for a single client must not overlap.";
            return Err(Error::quoting(template, &[prefix, which.as_bytes(), other]));
        }
    }
    Ok(())
}

fn caching(_: &Node, session: &mut Session, mut args: Args, reply: &mut Reply) -> Result {
    let refusal = match (session.reads, args.choice(&[("YES", true), ("NO", false)])) {
        (Reads::Untracked, _) => {
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled"
        }
        (Reads::OptIn, Some(true)) | (Reads::OptOut, Some(false)) => {
            session.makes_exception = true;
            reply.ok();
            return Ok(());
        }
        (_, Some(true)) => {
            "ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode."
        }
        (_, Some(false)) => {
            "ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode."
        }
        (_, None) => return Err(Error::SYNTAX),
    };
    Err(Error::new(refusal))
}

fn getredir(_: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    reply.integer(session.client.details().redirect());
    Ok(())
}

fn info(_: &Node, session: &mut Session, _: Args, reply: &mut Reply) -> Result {
    let (details, reads) = (session.client.details(), session.reads);
    let tracking = details.tracking.clone().unwrap_or_default();
    let flags = [
        (reads == Reads::Untracked, "off"),
        (reads != Reads::Untracked, "on"),
        (reads == Reads::Broadcast, "bcast"),
        (reads == Reads::OptIn, "optin"),
        (reads == Reads::OptIn && session.makes_exception, "caching-yes"),
        (reads == Reads::OptOut, "optout"),
        (reads == Reads::OptOut && session.makes_exception, "caching-no"),
        (tracking.skips_own_writes, "noloop"),
        (tracking.is_redirect_broken, "broken_redirect"),
    ];
    let flags = flags.iter().filter(|(is_set, _)| *is_set);
    reply.map(3);
    reply.bulk("flags");
    reply.set(flags.clone().count());
    flags.for_each(|(_, name)| reply.bulk(name));
    reply.bulk("redirect");
    reply.integer(details.redirect());
    reply.bulk("prefixes");
    reply.array(tracking.prefixes.len());
    tracking.prefixes.iter().for_each(|prefix| reply.bulk(prefix));
    Ok(())
}
