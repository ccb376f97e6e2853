//! The real data folder, as persistence sees it.

use std::path::PathBuf;
use std::sync::Arc;

use keyspace::Keyspace;
use persistence::Surroundings;
use storage::{Disk, Folder, Progress};
use tracing::{info, warn};

use crate::host::unix_millis;

const RDB_NAME: &str = "dump.rdb";
/// What Redis keeps in its folder by default, in the order in which it prefers to load them.
const FOREIGN_NAMES: [&str; 3] = ["appendonlydir", "appendonly.aof", RDB_NAME];

pub struct DataFolder(pub PathBuf);

impl DataFolder {
    fn foreign_data(&self) -> Option<PathBuf> {
        // A link that leads nowhere counts too, and gives an error.
        let mut paths = FOREIGN_NAMES.iter().map(|name| self.0.join(name));
        paths.find(|path| path.symlink_metadata().is_ok())
    }
}

impl Surroundings for DataFolder {
    fn claim_folder(&self, is_needed: bool) -> storage::Result<Option<Arc<dyn Disk>>> {
        if !is_needed && !self.0.exists() {
            return Ok(None);
        }
        Ok(Some(Arc::new(Folder::claim(&self.0)?)))
    }

    fn import(&self, shards: usize, progress: &Progress) -> Result<Option<Vec<Keyspace>>, String> {
        let Some(path) = self.foreign_data() else { return Ok(None) };
        let (name, folder) = (path.display(), self.0.display());
        if !path.ends_with(RDB_NAME) {
            return Err(format!(
                "{name} is Redis's append-only data, which may be newer than any {RDB_NAME}. Run \
                 `slotstream import {name} --dir {folder}` first, or move it away"
            ));
        }
        let imported = import::load(&path, shards, unix_millis(), progress)
            .map_err(|error| format!("can't import {error:#}"))?;
        imported.warning.iter().for_each(|warning| warn!("{warning}"));
        info!("imported {name} ({imported})");
        Ok(Some(imported.shards.into_iter().map(|shard| *shard).collect()))
    }

    fn skip_import(&self) {
        if let Some(path) = self.foreign_data() {
            info!("ignoring {}, since the folder has data of its own", path.display());
        }
    }

    fn fail(&self, error: storage::Error) {
        let advice = "Nothing acknowledged is lost; mend the disk and start again";
        tracing::error!(
            "stopping, because writes can no longer be made durable: {error}. {advice}"
        );
        std::process::exit(1);
    }
}
