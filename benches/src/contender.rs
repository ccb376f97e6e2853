//! The servers under comparison, and the conditions that they run under.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use testkit::{Server, peers};

use crate::machine::{self, Cores};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ValueEnum)]
pub enum Kind {
    Redis,
    Valkey,
    #[value(name = "1-shard")]
    OneShard,
    #[value(name = "2-shards")]
    TwoShards,
}

impl Kind {
    pub fn is_peer(self) -> bool {
        matches!(self, Self::Redis | Self::Valkey)
    }

    fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Redis | Self::Valkey => &[],
            Self::OneShard => &["--shards", "1"],
            Self::TwoShards => &["--shards", "2"],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Redis => "Redis",
            Self::Valkey => "Valkey",
            Self::OneShard => "1 shard",
            Self::TwoShards => "2 shards",
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Durability {
    /// No persistence
    Off,
    /// A log that is synced once a second
    Everysec,
    /// A log that is synced before each reply
    Always,
    /// Whatever the server does when given no settings
    Default,
}

impl Durability {
    fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Off => &["--appendonly", "no"],
            Self::Everysec => &["--appendonly", "yes", "--appendfsync", "everysec"],
            Self::Always => &["--appendonly", "yes", "--appendfsync", "always"],
            Self::Default => &[],
        }
    }

    fn schedule(self) -> &'static [&'static str] {
        if self == Self::Default { &[] } else { &["--save", ""] }
    }

    fn describe(self) -> String {
        match self {
            Self::Default => "default settings".to_owned(),
            _ => format!("`{}` without scheduled snapshots", self.arguments().join(" ")),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Conditions {
    pub ours: Durability,
    pub peers: Durability,
    /// Whether the server and the generator are confined to one core each.
    pub pinned: bool,
}

impl Conditions {
    pub const IN_MEMORY: Self =
        Self { ours: Durability::Off, peers: Durability::Off, pinned: false };
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [ours, peers] = [self.ours, self.peers].map(Durability::describe);
        if ours == peers {
            write!(f, "Durability: {ours}, on all sides.")?;
        } else {
            write!(f, "Durability: {ours} for Slotstream, {peers} for the peers.")?;
        }
        f.write_str(if self.pinned { " Server and generator have one core each." } else { "" })
    }
}

pub struct Contender {
    pub kind: Kind,
    /// Such as `Redis 8.8.0`.
    pub version: String,
    program: PathBuf,
}

impl Contender {
    pub fn locate(kind: Kind, slotstream: &Path) -> Result<Self> {
        let (name, program) = match kind {
            Kind::Redis => ("Redis", peers::try_locate(peers::REDIS_SERVER)?),
            Kind::Valkey => ("Valkey", peers::try_locate(peers::VALKEY_SERVER)?),
            Kind::OneShard | Kind::TwoShards => ("Slotstream", slotstream.to_owned()),
        };
        let output = Command::new(&program).arg("--version").output();
        let output = output.with_context(|| format!("cannot run {}", program.display()))?;
        ensure!(output.status.success(), "{} --version failed", program.display());
        let number = String::from_utf8_lossy(&output.stdout)
            .split([' ', '=', '\n'])
            .find(|word| word.starts_with(|first: char| first.is_ascii_digit()))
            .map_or_else(|| "(unknown version)".to_owned(), str::to_owned);
        Ok(Self { kind, version: format!("{name} {number}"), program })
    }

    /// Starts a fresh server, and moves the calling thread to the generator's cores.
    pub fn start(&self, conditions: Conditions) -> Result<Server> {
        let durability = if self.kind.is_peer() { conditions.peers } else { conditions.ours };
        let arguments =
            [self.kind.arguments(), durability.arguments(), durability.schedule()].concat();
        let cores = |own| if conditions.pinned { own } else { Cores::All };
        // A child inherits its cores, so the server sees the limit from its first instruction.
        machine::run_on(cores(Cores::Server))?;
        let server = Server::try_start(&self.program, &arguments)?;
        machine::run_on(cores(Cores::Generator))?;
        Ok(server)
    }
}
