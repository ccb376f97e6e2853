//! The real data folder, as persistence sees it.

use std::path::PathBuf;
use std::sync::Arc;

use keyspace::Keyspace;
use persistence::Surroundings;
use storage::{Disk, Folder, Progress};

pub struct DataFolder(pub PathBuf);

impl Surroundings for DataFolder {
    fn claim_folder(&self, is_needed: bool) -> storage::Result<Option<Arc<dyn Disk>>> {
        if !is_needed && !self.0.exists() {
            return Ok(None);
        }
        Ok(Some(Arc::new(Folder::claim(&self.0)?)))
    }

    fn import(
        &self,
        _shards: usize,
        _progress: &Progress,
    ) -> Result<Option<Vec<Keyspace>>, String> {
        Ok(None)
    }

    fn fail(&self, error: storage::Error) {
        let advice = "Nothing acknowledged is lost; mend the disk and start again";
        tracing::error!(
            "stopping, because writes can no longer be made durable: {error}. {advice}"
        );
        std::process::exit(1);
    }
}
