//! Progress bars. They show only on a terminal.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use crossbeam_channel::RecvTimeoutError;
use indicatif::{ProgressBar, ProgressStyle};
use storage::Progress;

const REDRAW_PERIOD: Duration = Duration::from_millis(100);

/// Shows what `work` reports while it runs. Work that has no total gets a spinner.
pub fn showing<T>(activity: &'static str, work: impl FnOnce(&Progress) -> T) -> T {
    let (progress, (running, ended)) = (&Progress::default(), crossbeam_channel::bounded::<()>(0));
    let style = |template| ProgressStyle::with_template(template).expect("a valid template");
    thread::scope(|scope| {
        scope.spawn(move || {
            let bar = ProgressBar::no_length().with_style(style("{msg} {spinner} {elapsed}"));
            let bar = bar.with_message(activity);
            while ended.recv_timeout(REDRAW_PERIOD) == Err(RecvTimeoutError::Timeout) {
                let total = progress.total_bytes.load(Relaxed);
                if total > 0 && bar.length().is_none() {
                    bar.set_style(style("{msg} {wide_bar} {percent}% {elapsed}"));
                    bar.set_length(total);
                }
                bar.set_position(progress.done_bytes.load(Relaxed));
                bar.tick();
            }
            bar.finish_and_clear();
        });
        let _running = running;
        work(progress)
    })
}
