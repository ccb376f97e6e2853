//! Makes the RDB files that SYNC sends, off the shards' threads.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use commands::{Export, Exported};
use engine::Engine;
use keyspace::Db;
use rdb::Survey;

/// Each keeps an image in memory, and then a file on disk until its client has read it.
const MAX_EXPORTS: usize = 2;

static EXPORTS: AtomicUsize = AtomicUsize::new(0);

/// Counts as one export while it lives.
struct Permit(());

impl Permit {
    fn take() -> Option<Self> {
        let (before, permit) = (EXPORTS.fetch_add(1, Ordering::Relaxed), Self(()));
        (before < MAX_EXPORTS).then_some(permit)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        EXPORTS.fetch_sub(1, Ordering::Relaxed);
    }
}

/// A file without a name, which goes when it is dropped.
struct Spool {
    file: File,
    _permit: Permit,
}

impl Read for Spool {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

pub fn start(engine: Arc<Engine>, folder: PathBuf, done: Exported) {
    let Some(permit) = Permit::take() else {
        return done(Err(format!("{MAX_EXPORTS} exports are under way; try again later")));
    };
    // `done` follows the thread, so that it can still be called if none starts.
    let (handover, inbox) = crossbeam_channel::bounded::<Exported>(1);
    let work = move || inbox.recv().map(|done| done(export(&engine, &folder, permit)));
    match std::thread::Builder::new().name("export".into()).spawn(work) {
        Ok(_) => drop(handover.send(done)),
        Err(cause) => done(Err(format!("the export can't start: {cause}"))),
    }
}

fn export(engine: &Engine, folder: &Path, permit: Permit) -> Result<Export, String> {
    let now = engine.now();
    let (image, rests_on) = engine.with_all_shards(move |held, _| {
        let image = Db::new(held, 0, now).image();
        (image, held.iter_mut().map(|shard| shard.recorder.take_rests_on()).fold(0, u64::max))
    });
    let survey = Survey::of(&image);
    if let Some(losses) = survey.losses() {
        return Err(format!(
            "RDB 11 can't hold {losses}. `slotstream export FILE --dir DIR --lossy` does without"
        ));
    }
    let write = || -> io::Result<Export> {
        // The system's temporary folder is often memory, so it is the second choice.
        let mut file =
            if folder.is_dir() { tempfile::tempfile_in(folder) } else { tempfile::tempfile() }?;
        rdb::save(&image, &survey, &mut file, || ())?;
        let bytes = file.stream_position()?;
        file.rewind()?;
        Ok(Export { file: Box::new(Spool { file, _permit: permit }), bytes, rests_on })
    };
    write().map_err(|cause| format!("the export failed: {cause}"))
}
