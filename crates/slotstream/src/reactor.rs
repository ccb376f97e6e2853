//! A shard thread's event loop: it moves bytes between its sockets and its front end.
//!
//! One task serves all of a thread's connections, so that a turn can batch across them. Each
//! socket has a waker of its own that notes which one is ready.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use commands::Endpoints;
use engine::{ConnectionId, FrontEnd, Interest};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

/// The most that one connection reads, and writes, in one turn.
const READ_BYTES: usize = 64 << 10;
const WRITE_BYTES: usize = 1 << 20;
/// Later deadlines are approached in steps, so that adding one to an instant can't overflow.
const MAX_SLEEP: Duration = Duration::from_secs(86_400);

/// How sockets and other threads get a reactor's attention.
#[derive(Default)]
pub struct Doorbell {
    task: OnceLock<Waker>,
    inbox: Mutex<Inbox>,
    connections: AtomicUsize,
    stopping: AtomicBool,
}

#[derive(Default)]
struct Inbox {
    ready: Vec<ConnectionId>,
    accepted: Vec<std::net::TcpStream>,
}

impl Doorbell {
    pub fn ring(&self) {
        // Before its first turn, a reactor needs no waking.
        if let Some(task) = self.task.get() {
            task.wake_by_ref();
        }
    }

    pub fn deliver(&self, socket: std::net::TcpStream) {
        self.connections.fetch_add(1, Ordering::Relaxed);
        self.inbox.lock().expect("no panic").accepted.push(socket);
        self.ring();
    }

    /// How many connections the reactor has.
    pub fn load(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }

    pub fn stop(&self) {
        self.stopping.store(true, Ordering::SeqCst);
        self.ring();
    }
}

struct SocketWaker {
    id: ConnectionId,
    doorbell: Arc<Doorbell>,
}

impl Wake for SocketWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut inbox = self.doorbell.inbox.lock().expect("no panic");
        inbox.ready.push(self.id);
        if inbox.ready.len() == 1 {
            self.doorbell.ring();
        }
    }
}

struct Socket {
    stream: TcpStream,
    waker: Waker,
    interest: Interest,
}

pub struct Reactor {
    front_end: FrontEnd,
    doorbell: Arc<Doorbell>,
    /// The instant from which the front end's deadlines count.
    started: Instant,
    /// Indexed by `ConnectionId`.
    sockets: Vec<Option<Socket>>,
    /// Sockets that can do more without a new event.
    unfinished: Vec<ConnectionId>,
    buffer: Box<[u8]>,
}

impl Reactor {
    pub fn new(front_end: FrontEnd, doorbell: Arc<Doorbell>, started: Instant) -> Self {
        let buffer = vec![0; READ_BYTES].into();
        Self { front_end, doorbell, started, sockets: Vec::new(), unfinished: Vec::new(), buffer }
    }

    /// Serves on the calling thread until told to stop.
    pub fn run(self) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        // The loop bounds its own work, and tokio's budget would fake "not ready".
        let task = runtime.spawn(tokio::task::coop::unconstrained(self.serve()));
        Ok(runtime.block_on(task)?)
    }

    async fn serve(mut self) {
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        self.doorbell.task.get_or_init(|| task);
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        let mut inbox = Inbox::default();
        loop {
            // One more turn sends the replies that the last commit has released.
            let is_last_turn = self.doorbell.stopping.load(Ordering::SeqCst);
            self.front_end.wake_up();
            std::mem::swap(&mut inbox, &mut self.doorbell.inbox.lock().expect("no panic"));
            inbox.accepted.drain(..).for_each(|socket| self.adopt(socket));
            inbox.ready.append(&mut self.unfinished);
            inbox.ready.drain(..).for_each(|id| self.read(id));
            self.front_end.turn();
            while let Some(id) = self.front_end.next_changed() {
                self.write(id);
            }
            if is_last_turn {
                return;
            } else if self.unfinished.is_empty() && self.front_end.try_sleep() {
                self.sleep(timer.as_mut()).await;
            } else {
                // This lets the runtime poll for socket events.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Returns at the next wake-up of any kind.
    async fn sleep(&mut self, mut timer: Pin<&mut Sleep>) {
        let deadline = self.front_end.next_deadline().map(|uptime| {
            tokio::time::Instant::from(
                self.started + uptime.min(self.started.elapsed() + MAX_SLEEP),
            )
        });
        // A timer that fires early costs one idle turn, which is cheaper than moving it each time.
        if let Some(deadline) = deadline
            && (timer.is_elapsed() || deadline < timer.deadline())
        {
            timer.as_mut().reset(deadline);
        }
        let mut has_slept = false;
        poll_fn(|cx| {
            let is_over = has_slept || deadline.is_some() && timer.as_mut().poll(cx).is_ready();
            has_slept = true;
            if is_over { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    fn adopt(&mut self, socket: std::net::TcpStream) {
        let register = || -> io::Result<_> {
            let endpoints = Endpoints { peer: socket.peer_addr()?, local: socket.local_addr()? };
            Ok((TcpStream::from_std(socket)?, endpoints))
        };
        let Ok((stream, endpoints)) = register() else {
            self.doorbell.connections.fetch_sub(1, Ordering::Relaxed);
            return;
        };
        tracing::debug!("accepted {}", endpoints.peer);
        let id = self.front_end.open(endpoints);
        let waker = Arc::new(SocketWaker { id, doorbell: self.doorbell.clone() }).into();
        if self.sockets.len() <= id.0 {
            self.sockets.resize_with(id.0 + 1, || None);
        }
        self.sockets[id.0] = Some(Socket { stream, waker, interest: Interest::Read });
        self.unfinished.push(id);
    }

    /// Follows any event on a socket, which may as well mean that it can be written again.
    fn read(&mut self, id: ConnectionId) {
        let Some(socket) = &mut self.sockets[id.0] else { return };
        self.front_end.mark_changed(id);
        if socket.interest != Interest::Read {
            return;
        }
        let cx = &mut Context::from_waker(&socket.waker);
        let mut buffer = ReadBuf::new(&mut self.buffer);
        match Pin::new(&mut socket.stream).poll_read(cx, &mut buffer) {
            Poll::Pending => {}
            Poll::Ready(Err(_)) => self.close(id),
            Poll::Ready(Ok(())) if buffer.filled().is_empty() => self.front_end.end_input(id),
            Poll::Ready(Ok(())) => {
                // After a short read tokio knows that the socket is dry, so this is no system call.
                if socket.stream.poll_read_ready(cx).is_ready() {
                    self.unfinished.push(id);
                }
                self.front_end.receive(id, buffer.filled());
            }
        }
    }

    fn write(&mut self, id: ConnectionId) {
        let Some(Socket { stream, waker, interest }) = &mut self.sockets[id.0] else { return };
        let (mut failed, mut has_more) = (false, false);
        let wanted = self.front_end.flush(id, |output| {
            let mut sent = 0;
            while output.is_sendable() && !failed && !has_more {
                match Pin::new(&mut *stream)
                    .poll_write(&mut Context::from_waker(waker), output.unsent())
                {
                    Poll::Pending => break,
                    Poll::Ready(Err(_)) => failed = true,
                    Poll::Ready(Ok(count)) => {
                        output.advance(count);
                        sent += count;
                        has_more = sent >= WRITE_BYTES;
                    }
                }
            }
            sent
        });
        let resumes_reading =
            std::mem::replace(interest, wanted) != wanted && wanted == Interest::Read;
        if failed || wanted == Interest::Close {
            self.close(id);
        } else if has_more || resumes_reading {
            self.unfinished.push(id);
        }
    }

    fn close(&mut self, id: ConnectionId) {
        self.front_end.close(id);
        self.doorbell.connections.fetch_sub(1, Ordering::Relaxed);
        self.sockets[id.0] = None;
    }
}
