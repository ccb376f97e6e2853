//! Function libraries: running one's code to learn what it registers.

use std::ops::ControlFlow;
use std::time::Instant;

use resp::{Reply, Words};

use crate::lua::{Lua, Machine, REGISTRY, Result, Returns, Type};
use crate::sandbox::{Contents, Globals};
use crate::{Error, Flags, Host, LogLevel, interpreter, shebang};

const MAX_FUNCTIONS_PER_LIBRARY: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Library {
    pub name: String,
    pub functions: Vec<Function>,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: Flags,
    /// The callback's position in the registry of the interpreter that loaded it.
    pub(crate) callback: i32,
}

impl Library {
    /// The name that a library's first line declares.
    pub fn name_in(source: &[u8]) -> std::result::Result<String, Error> {
        shebang::library_name(source)
    }

    pub(crate) fn load(
        machine: &Machine,
        source: &[u8],
        deadline: Option<Instant>,
        log: &mut dyn FnMut(LogLevel, &[u8]),
    ) -> std::result::Result<Self, Error> {
        let name = Self::name_in(source)?;
        machine.hosted(&mut Loader { deadline, log }, |lua| {
            let top = lua.top();
            lua.state.registered.replace(Some(Vec::new()));
            Contents::Loading.show_to_functions(lua);
            let outcome = run(lua, source);
            Contents::Functions.show_to_functions(lua);
            lua.set_top(top);
            let library = Self { name, functions: lua.state.registered.take().unwrap_or_default() };
            match outcome {
                Ok(()) if library.functions.is_empty() => {
                    Err(Error::new("No functions registered"))
                }
                Ok(()) => Ok(library),
                Err(error) => {
                    library.release(lua);
                    Err(error)
                }
            }
        })
    }

    pub(crate) fn release(&self, lua: Lua) {
        self.functions.iter().for_each(|function| lua.release(REGISTRY, function.callback));
    }
}

fn run(lua: Lua, source: &[u8]) -> std::result::Result<(), Error> {
    Globals::Functions.push(lua);
    if lua.compile(shebang::body(source), b"@user_function").is_err() {
        return Err(Error::quoting("Error compiling function: ", lua.bytes(-1), ""));
    }
    if lua.call(0, Some(0), 0).is_ok() {
        return Ok(());
    }
    let reason = match lua.state.is_killed.get() {
        true => b"ERR FUNCTION LOAD timeout".to_vec(),
        false => interpreter::error_text(lua),
    };
    Err(Error::quoting("Error registering functions: ", &reason, ""))
}

/// The host of a library that is loading, whose globals offer no way to run a command.
struct Loader<'a> {
    deadline: Option<Instant>,
    log: &'a mut dyn FnMut(LogLevel, &[u8]),
}

impl Loader<'_> {
    const NO_COMMANDS: &'static str = "ERR A library can't run commands while it loads";
}

impl Host for Loader<'_> {
    fn call(&mut self, _: Words, reply: &mut Reply) {
        reply.error(Self::NO_COMMANDS.as_bytes());
    }

    fn breathe(&mut self) -> ControlFlow<()> {
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() > deadline);
        if is_late { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn permits(&mut self, _: Words) -> std::result::Result<bool, &'static str> {
        Err(Self::NO_COMMANDS)
    }

    fn log(&mut self, level: LogLevel, text: &[u8]) {
        (self.log)(level, text);
    }
}

/// What a call of `register_function` says. The callback is at `CALLBACK` on the stack.
#[derive(Default)]
struct Declaration<'a> {
    name: Option<&'a [u8]>,
    description: Option<&'a [u8]>,
    flags: Flags,
}

const CALLBACK: i32 = 2;

type Refusal = &'static str;

/// `redis.register_function`.
pub(crate) fn register(lua: Lua) -> Returns {
    let refuse = |text: &str| lua.error_reply(Error::new(text).0);
    let mut registered = lua.state.registered.borrow_mut();
    let Some(functions) = registered.as_mut() else {
        return Err(refuse("redis.register_function can only be called on FUNCTION LOAD command"));
    };
    let declaration = match lua.top() {
        1 => named_arguments(lua),
        2 => positional_arguments(lua),
        _ => Err("wrong number of arguments to redis.register_function"),
    };
    let Declaration { name, description, flags } = declaration.map_err(refuse)?;
    let name = shebang::valid_name(name.unwrap_or_default()).map_err(|e| lua.error_reply(e.0))?;
    if functions.iter().any(|function| function.name == name) {
        return Err(refuse("Function already exists in the library"));
    }
    if functions.len() == MAX_FUNCTIONS_PER_LIBRARY {
        return Err(refuse(&format!("A library holds at most {} functions", functions.len())));
    }
    afford_texts(lua, functions, name.len() + description.map_or(0, <[u8]>::len))?;
    let description = description.map(<[u8]>::to_vec);
    lua.push_copy(CALLBACK);
    functions.push(Function { name, description, flags, callback: lua.store(REGISTRY) });
    Ok(0)
}

/// Names and descriptions are copied out of the Lua heap, where many can share one string.
fn afford_texts(lua: Lua, functions: &[Function], more_bytes: usize) -> Result {
    let bytes = |f: &Function| f.name.len() + f.description.as_ref().map_or(0, Vec::len);
    lua.fit(functions.iter().map(bytes).sum::<usize>() + more_bytes)
}

fn positional_arguments(lua: Lua<'_>) -> std::result::Result<Declaration<'_>, Refusal> {
    let name = lua.text(1).ok_or("first argument to redis.register_function must be a string")?;
    match lua.type_of(CALLBACK) {
        Type::Function => Ok(Declaration { name: Some(name), ..Declaration::default() }),
        _ => Err("second argument to redis.register_function must be a function"),
    }
}

fn named_arguments(lua: Lua<'_>) -> std::result::Result<Declaration<'_>, Refusal> {
    const NAME: i32 = 3;
    const DESCRIPTION: i32 = 4;
    if lua.type_of(1) != Type::Table {
        return Err(
            "calling redis.register_function with a single argument is only applicable to \
                    Lua table (representing named arguments).",
        );
    }
    // Each value gets a slot, which keeps alive the string that a number turns into.
    lua.set_top(DESCRIPTION);
    let take_text = |slot, refusal| {
        lua.replace(slot);
        lua.text(slot).ok_or(refusal).map(Some)
    };
    let mut declaration = Declaration::default();
    lua.push_nil();
    while lua.next(1) {
        let key = match lua.type_of(-2) {
            Type::String => lua.bytes(-2).to_ascii_lowercase(),
            Type::Number => Vec::new(),
            _ => return Err("named argument key given to redis.register_function is not a string"),
        };
        match &key[..] {
            b"function_name" => {
                let refusal =
                    "function_name argument given to redis.register_function must be a string";
                declaration.name = take_text(NAME, refusal)?;
            }
            b"description" => {
                let refusal =
                    "description argument given to redis.register_function must be a string";
                declaration.description = take_text(DESCRIPTION, refusal)?;
            }
            b"callback" if lua.type_of(-1) == Type::Function => lua.replace(CALLBACK),
            b"callback" => {
                return Err(
                    "callback argument given to redis.register_function must be a function",
                );
            }
            b"flags" => declaration.flags = pop_flags(lua)?,
            _ => return Err("unknown argument given to redis.register_function"),
        }
    }
    declaration.name.ok_or("redis.register_function must get a function name argument")?;
    match lua.is_nil(CALLBACK) {
        true => Err("redis.register_function must get a callback argument"),
        false => Ok(declaration),
    }
}

fn pop_flags(lua: Lua) -> std::result::Result<Flags, Refusal> {
    if lua.type_of(-1) != Type::Table {
        return Err(
            "flags argument to redis.register_function must be a table representing function flags",
        );
    }
    let mut flags = Flags::default();
    for position in 1.. {
        lua.push_element(-1, position);
        if lua.is_nil(-1) {
            break;
        }
        flags = flags.with(&lua.bytes(-1).to_ascii_lowercase()).ok_or("unknown flag given")?;
        lua.pop(1);
    }
    lua.pop(2);
    Ok(flags)
}
