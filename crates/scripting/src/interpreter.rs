//! One Lua state, with the scripts and libraries that it has compiled.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ahash::HashMap;
use resp::{Protocol, Reply, Words};

use crate::libraries::until_nul;
use crate::lua::{Lua, Machine, REGISTRY, Result, Returns, Type};
use crate::sandbox::{self, Contents, Globals};
use crate::state::{Memory, OUT_OF_MEMORY, State};
use crate::{Error, Flags, Host, Library, LogLevel, Script, ScriptCache, Sha, replies, shebang};

// What stays at the bottom of the main thread's stack, to be had without a search.
const ERROR_HANDLER: i32 = 1;
const SCRIPT_GLOBALS: i32 = 2;
const KEYS_NAME: i32 = 3;
const ARGV_NAME: i32 = 4;
const RESIDENTS: i32 = 4;

/// Lua collects only while it runs. A run that grew the heap by this much is cleaned up after at
/// once, since the next may be far off.
const LARGE_GROWTH_BYTES: usize = 16 << 20;

/// How long a new library may take to load. Its code has no input, so one that loaded once will
/// again, and a slow moment must not lose it.
const MAX_LOAD_TIME: Duration = Duration::from_millis(500);

/// Compiled code that is ready to run, until the interpreter next compiles or runs something.
#[derive(Clone, Copy)]
pub struct Invocation {
    /// `None` for a script without a shebang.
    pub flags: Option<Flags>,
    callback: i32,
    globals: Globals,
}

/// A function with its name as it was registered.
type Named = (Arc<[u8]>, Invocation);

struct Compiled {
    script: Arc<Script>,
    callback: i32,
}

struct Installed {
    source: Arc<[u8]>,
    library: Library,
}

pub struct Interpreter {
    machine: Machine,
    scripts: HashMap<Sha, Compiled>,
    /// The cache's count of dropped scripts when they were last cleared out of `scripts`.
    swept_at: u64,
    libraries: Vec<Installed>,
    /// By name in lower case.
    functions: HashMap<Box<[u8]>, Named>,
}

impl Interpreter {
    /// `seed` starts `math.random`.
    pub fn new(limit_bytes: usize, seed: u64) -> Self {
        let memory = Memory { limit_bytes, ..Memory::default() };
        let machine = Machine::new(State { memory, random: seed.into(), ..State::default() });
        let lua = machine.lua();
        sandbox::build(lua);
        lua.push_native(locate_error);
        Contents::Scripts.push(lua);
        lua.push_bytes("KEYS");
        lua.push_bytes("ARGV");
        let (scripts, libraries, functions) = Default::default();
        Self { machine, scripts, swept_at: 0, libraries, functions }
    }

    pub fn used_bytes(&self) -> usize {
        self.machine.lua().state.memory.used_bytes.get()
    }

    /// Finds a script that the node knows.
    #[inline]
    pub fn script(
        &mut self,
        cache: &ScriptCache,
        sha: &Sha,
    ) -> std::result::Result<Option<Invocation>, Error> {
        // Waiting for a share of them to go spreads the cost of the sweep.
        if cache.dropped() - self.swept_at > self.scripts.len() as u64 / 4 {
            self.swept_at = cache.dropped();
            self.discard_scripts(|script| script.is_dropped.load(Relaxed));
        }
        if let Some(compiled) = self.scripts.get(sha)
            && !compiled.script.is_dropped.load(Relaxed)
        {
            cache.touch(&compiled.script);
            return Ok(Some(compiled.invocation()));
        }
        let Some(script) = cache.get(sha) else { return Ok(None) };
        cache.touch(&script);
        let callback = self.compile(&script.source)?;
        Ok(Some(self.keep(Compiled { script, callback })))
    }

    /// Finds a script, or adds it to the node's if it compiles. A pinned one is never evicted.
    pub fn add_script(
        &mut self,
        cache: &ScriptCache,
        source: &[u8],
        is_pinned: bool,
    ) -> std::result::Result<(Sha, Invocation), Error> {
        let sha = Sha::of(source);
        let invocation = match self.script(cache, &sha)? {
            Some(invocation) => invocation,
            None => {
                let script = Script::new(sha, source)?;
                let callback = self.compile(source)?;
                self.keep(Compiled { script: cache.insert(script, is_pinned), callback })
            }
        };
        if is_pinned {
            cache.pin(&sha);
        }
        Ok((sha, invocation))
    }

    fn compile(&mut self, source: &[u8]) -> std::result::Result<i32, Error> {
        let lua = self.machine.lua();
        Globals::Scripts.push(lua);
        if lua.compile(shebang::body(source), b"@user_script").is_ok() {
            return Ok(lua.store(REGISTRY));
        }
        let error = Error::quoting("Error compiling script (new function): ", lua.bytes(-1), "");
        self.tidy(usize::MAX);
        Err(error)
    }

    fn keep(&mut self, compiled: Compiled) -> Invocation {
        let invocation = compiled.invocation();
        if let Some(stale) = self.scripts.insert(compiled.script.sha, compiled) {
            self.machine.lua().release(REGISTRY, stale.callback);
        }
        invocation
    }

    /// Frees all compiled scripts at once.
    pub fn forget_scripts(&mut self) {
        self.discard_scripts(|_| true);
        self.reclaim();
    }

    fn discard_scripts(&mut self, is_unwanted: impl Fn(&Script) -> bool) {
        let unwanted = self.scripts.extract_if(|_, compiled| is_unwanted(&compiled.script));
        unwanted.for_each(|(_, compiled)| self.machine.lua().release(REGISTRY, compiled.callback));
    }

    /// Loads a library only to learn whether it is sound and what it registers.
    pub fn inspect_library(
        &mut self,
        source: &[u8],
        log: &mut dyn FnMut(LogLevel, &[u8]),
    ) -> std::result::Result<Library, Error> {
        let library =
            Library::load(&self.machine, source, Some(Instant::now() + MAX_LOAD_TIME), log);
        library.iter().for_each(|library| library.release(self.machine.lua()));
        self.tidy(usize::MAX);
        library
    }

    /// Makes these the libraries. One that is here already, as the same allocation, keeps the
    /// values of its local variables. One that fails is left out, and the first error returned.
    pub fn install_libraries<'a>(
        &mut self,
        sources: impl Iterator<Item = &'a Arc<[u8]>>,
    ) -> std::result::Result<(), Error> {
        let address = |source: &Arc<[u8]>| source.as_ptr().addr();
        let mut earlier: HashMap<_, _> =
            self.libraries.drain(..).map(|old| (address(&old.source), old)).collect();
        let kept: Vec<_> = sources.map(|s| (s, earlier.remove(&address(s)))).collect();
        earlier.values().for_each(|old| old.library.release(self.machine.lua()));
        let mut outcome = Ok(());
        for (source, installed) in kept {
            let library = match installed {
                Some(installed) => Ok(installed.library),
                None => Library::load(&self.machine, source, None, &mut |_, _| {}),
            };
            match library {
                Ok(library) => self.libraries.push(Installed { source: source.clone(), library }),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        let functions = self.libraries().flat_map(|(library, _)| &library.functions).map(|f| {
            let (flags, globals) = (Some(f.flags), Globals::Functions);
            let name = f.name.to_ascii_lowercase().into_bytes().into();
            (name, (f.name.as_bytes().into(), Invocation { flags, callback: f.callback, globals }))
        });
        self.functions = functions.collect();
        outcome
    }

    /// Each installed library with its source.
    pub fn libraries(&self) -> impl Iterator<Item = (&Library, &Arc<[u8]>)> {
        self.libraries.iter().map(|installed| (&installed.library, &installed.source))
    }

    /// Finds an installed function by its name in any case, and returns its own spelling too.
    #[inline]
    pub fn function(&self, name: &[u8]) -> Option<Named> {
        self.functions
            .get(name)
            .or_else(|| self.functions.get(&*name.to_ascii_lowercase()))
            .cloned()
    }

    /// Runs a script or function, and writes one reply. Errors call it `name`.
    pub fn run(
        &mut self,
        invocation: Invocation,
        name: &[u8],
        [keys, arguments]: [Words; 2],
        host: &mut dyn Host,
        reply: &mut Reply,
    ) {
        let bytes_before = self.used_bytes();
        self.machine.hosted(host, |lua| {
            lua.state.protocol.set(Protocol::Resp2);
            lua.state.globals.set(invocation.globals);
            let start = reply.mark();
            let outcome = invoke(lua, invocation, keys, arguments);
            if outcome.and_then(|()| replies::write_result(lua, reply)).is_err() {
                reply.rewind(start);
                write_failure(lua, name, reply);
            }
        });
        self.tidy(bytes_before + LARGE_GROWTH_BYTES);
    }

    /// Leaves nothing of one script for the next.
    #[inline]
    fn tidy(&mut self, tolerated_bytes: usize) {
        let lua = self.machine.lua();
        lua.set_top(RESIDENTS);
        if lua.state.is_tuned.take() {
            lua.state.json.take();
            lua.state.seeded_random.take();
            lua.reset_collector();
        }
        if lua.state.memory.was_exhausted.take() || self.used_bytes() > tolerated_bytes {
            self.reclaim();
        }
    }

    #[cold]
    fn reclaim(&mut self) {
        let lua = self.machine.lua();
        for name in [KEYS_NAME, ARGV_NAME] {
            lua.push_copy(name);
            lua.push_nil();
            lua.set(SCRIPT_GLOBALS);
        }
        // Each cycle only halves Lua's own stack, scratch buffer and table of strings.
        let mut bytes_before = usize::MAX;
        while self.used_bytes() < bytes_before - bytes_before / 64 {
            bytes_before = self.used_bytes();
            lua.collect_garbage();
        }
        // What is still held, by compiled scripts or a library's variables, could starve all
        // later scripts. Both can be made again from their sources.
        let limit_bytes = lua.state.memory.limit_bytes;
        if self.used_bytes() > limit_bytes / 2 {
            let sources: Vec<_> = self.libraries().map(|(_, source)| source.clone()).collect();
            *self = Self::new(limit_bytes, lua.state.random.get());
            // They all loaded before, with less room.
            let _ = self.install_libraries(sources.iter());
        }
    }
}

impl Compiled {
    fn invocation(&self) -> Invocation {
        Invocation { flags: self.script.flags, callback: self.callback, globals: Globals::Scripts }
    }
}

/// Leaves the result on top.
#[inline]
fn invoke(lua: Lua, invocation: Invocation, keys: Words, arguments: Words) -> Result {
    let is_function = invocation.globals == Globals::Functions;
    lua.push_element(REGISTRY, invocation.callback);
    for (name, words) in [(KEYS_NAME, keys), (ARGV_NAME, arguments)] {
        if !is_function {
            lua.push_copy(name);
        }
        lua.push_table(words.len() as i32, 0);
        for (position, word) in (1..).zip(words) {
            lua.push_string(word)?;
            lua.set_element(-2, position);
        }
        if !is_function {
            lua.set(SCRIPT_GLOBALS);
        }
    }
    lua.call(if is_function { 2 } else { 0 }, Some(1), ERROR_HANDLER)?;
    // The script may have ended right after a coroutine of its was killed.
    if lua.state.is_killed.get() { lua.breathe() } else { Ok(()) }
}

/// Notes where an error was raised, while the stack still shows it.
fn locate_error(lua: Lua) -> Returns {
    let frame = lua.frame(1).filter(|frame| !frame.is_native).or_else(|| lua.frame(2));
    lua.state.error_site.set(frame.map(|frame| (frame.source, frame.line)));
    Ok(1)
}

/// The text of the error on top, starting with its code.
pub(crate) fn error_text(lua: Lua) -> Vec<u8> {
    let text: &[u8] = match lua.type_of(-1) {
        Type::Table => {
            lua.push_field(-1, "err");
            return lua.text(-1).map_or(&b"ERR unknown error"[..], until_nul).to_vec();
        }
        Type::String | Type::Number => until_nul(lua.bytes(-1)),
        Type::Boolean if lua.is_true(-1) => b"true",
        Type::Boolean => b"false",
        other => other.name().as_bytes(),
    };
    if lua.state.memory.was_exhausted.get() && text.ends_with(OUT_OF_MEMORY.as_bytes()) {
        let limit = lua.state.memory.limit_bytes;
        return Error::new(&format!("{OUT_OF_MEMORY}: scripts may use {limit} bytes")).0;
    }
    Error::quoting("", text, "").0
}

#[cold]
fn write_failure(lua: Lua, name: &[u8], reply: &mut Reply) {
    // A kill may have been caught and turned into something else on its way out.
    if lua.state.is_killed.get() {
        let _ = lua.breathe();
    }
    let mut text = error_text(lua);
    if let Some((source, line)) = lua.state.error_site.take() {
        text.extend([b" script: ", name, format!(", on {source}:{line}.").as_bytes()].concat());
    }
    replies::write_error(&text, reply);
}
