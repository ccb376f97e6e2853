//! Where the log goes, and how much of it.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, reload};

use crate::config::{LogLevel, Settings};

pub struct Logging(reload::Handle<LevelFilter, Registry>);

impl Logging {
    pub fn start(settings: &Settings) -> Result<Self> {
        let writer = match &settings.logfile {
            None => BoxMakeWriter::new(std::io::stdout),
            Some(path) => {
                let file = File::options().create(true).append(true).open(path);
                let file =
                    file.with_context(|| format!("can't open logfile {}", path.display()))?;
                BoxMakeWriter::new(Arc::new(file))
            }
        };
        let (level, handle) = reload::Layer::new(settings.loglevel.1);
        // A log that nobody reads any more must not stop the node.
        let lines = fmt::layer().with_target(false).with_writer(writer).log_internal_errors(false);
        tracing_subscriber::registry().with(level).with(lines).init();
        Ok(Self(handle))
    }

    pub fn set_level(&self, level: LogLevel) {
        self.0.reload(level.1).expect("the subscriber lives as long as the process");
    }
}
