//! Scripts against a mock host. The peer tests compare the libraries' output with Redis's.

use std::ops::ControlFlow;
use std::sync::Arc;

use resp::{Deferred, Protocol, Reply, Words, WordsBuf};

use crate::{Host, Interpreter, LogLevel, ScriptCache, Sha};

const LIMIT_BYTES: usize = 8 << 20;

/// Knows `ECHO word`, `RAW encoded-reply` and `LARGE`.
#[derive(Default)]
struct Mock {
    breaths_left: Option<u32>,
    calls: usize,
}

struct Pieces(usize);

impl Deferred for Pieces {
    fn write_more(&mut self, out: &mut Reply) -> bool {
        out.bulk("piece");
        self.0 -= 1;
        self.0 > 0
    }
}

impl Host for Mock {
    fn call(&mut self, words: Words, reply: &mut Reply) {
        self.calls += 1;
        match words.at(0) {
            b"ECHO" => reply.bulk(words.at(1)),
            b"RAW" => reply.raw(words.at(1)),
            _ => {
                reply.array(50_000);
                reply.defer(Pieces(50_000));
            }
        }
    }

    fn breathe(&mut self) -> ControlFlow<()> {
        self.breaths_left = self.breaths_left.map(|left| left - 1);
        if self.breaths_left == Some(0) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn permits(&mut self, _: Words) -> Result<bool, &'static str> {
        Ok(true)
    }

    fn log(&mut self, _: LogLevel, _: &[u8]) {}
}

struct Bench {
    interpreter: Interpreter,
    cache: ScriptCache,
    host: Mock,
}

impl Bench {
    fn new() -> Self {
        let interpreter = Interpreter::new(LIMIT_BYTES, 1);
        Self { interpreter, cache: ScriptCache::default(), host: Mock::default() }
    }

    fn eval_with(&mut self, source: &str, arguments: &[&[u8]]) -> String {
        let arguments: WordsBuf = arguments.iter().collect();
        let mut reply = Reply::new(Protocol::Resp3);
        match self.interpreter.add_script(&self.cache, source.as_bytes(), false) {
            Ok((_, invocation)) => {
                let words = [Words::default(), arguments.words()];
                self.interpreter.run(invocation, b"it", words, &mut self.host, &mut reply);
            }
            Err(error) => reply.error(&error.0),
        }
        String::from_utf8_lossy(reply.buffer()).trim_end().replace("\r\n", " ")
    }

    fn eval(&mut self, source: &str) -> String {
        self.eval_with(source, &[])
    }

    fn fcall(&mut self, name: &str) -> String {
        let (invocation, mut reply) =
            (self.interpreter.function(name.as_bytes()), Reply::default());
        let words = [Words::default(); 2];
        self.interpreter.run(invocation.unwrap().1, b"it", words, &mut self.host, &mut reply);
        String::from_utf8_lossy(reply.buffer()).trim_end().to_owned()
    }

    #[track_caller]
    fn fails(&mut self, source: &str, reason: &str) {
        let reply = self.eval(source);
        assert!(reply.starts_with('-') && reply.contains(reason), "{source} gave {reply:.200}");
        assert_eq!(self.eval("return 1"), ":1", "after {source}");
    }
}

#[test]
fn replies_survive_a_trip_through_lua() {
    let mut bench = Bench::new();
    for reply in [
        "+fine\r\n",
        "-OOPS it broke\r\n",
        ":-7\r\n",
        "*2\r\n$1\r\na\r\n*0\r\n",
        "%1\r\n$1\r\nk\r\n,1.5\r\n",
        "~1\r\n:3\r\n",
        "(123\r\n",
        "=5\r\nmkd:x\r\n",
        "#f\r\n",
        "_\r\n",
    ] {
        let source = "redis.setresp(3) return server.pcall('RAW', ARGV[1])";
        assert_eq!(bench.eval_with(source, &[reply.as_bytes()]), reply.replace("\r\n", " ").trim());
    }
    assert_eq!(bench.eval("return #redis.call('LARGE')"), ":50000");
    assert_eq!(
        bench.eval("\nredis.call('RAW', '-OOPS it broke\\r\\n')"),
        "-OOPS it broke script: it, on @user_script:2."
    );
}

#[test]
fn numbers_are_passed_with_all_their_digits() {
    let mut bench = Bench::new();
    for (number, text) in
        [("7340032123456789", "7340032123456789"), ("0.1", "0.1"), ("-0", "0"), ("1e100", "1e+100")]
    {
        let reply = bench.eval(&format!("return redis.call('ECHO', {number})"));
        assert_eq!(reply, format!("${} {text}", text.len()));
    }
}

#[test]
fn shared_tables_cannot_be_changed_by_any_route() {
    let mut bench = Bench::new();
    let tables = "_G _G._G redis server string table math coroutine os bit cjson cmsgpack struct \
        getmetatable('') getmetatable('').__index getmetatable(_G) getmetatable(getmetatable(_G)) \
        rawget(_G,'string') select(2,pairs(redis)) loadstring('return\\32_G')()";
    for table in tables.split(' ') {
        for change in [
            "t.x = 1",
            "t.call = nil",
            "rawset(t, 'x', 1)",
            "setmetatable(t, {})",
            "table.insert(t, 1)",
            "table.insert(t, 1, 1)",
        ] {
            bench.fails(&format!("local t = {table} {change}"), "readonly table");
        }
    }
    // Nor does any table that can be reached from them take a write, the script's own aside.
    let crawl = "local seen, count = {[KEYS] = true, [ARGV] = true}, 0
        local function visit(t)
            if type(t) ~= 'table' or seen[t] then return end
            seen[t], count = true, count + 1
            assert(not pcall(rawset, t, 1, 1))
            visit(getmetatable(t))
            for k, v in pairs(t) do visit(k) visit(v) end
            table.foreach(t, function(_, v) visit(v) end)
        end
        visit(_G) visit(getmetatable('')) return count";
    assert_eq!(bench.eval(crawl), ":13");
}

#[test]
fn nothing_reaches_outside() {
    let mut bench = Bench::new();
    for name in
        "io debug package require module dofile loadfile print getfenv setfenv newproxy".split(' ')
    {
        bench.fails(&format!("return {name}"), "nonexistent global");
    }
    bench.fails("os.execute('true')", "a nil value");
    bench.fails("assert(loadstring(string.dump(function() end)))", "bytecode");
    let reader = "local s = string.dump(function() end)
        assert(load(function() local piece = s s = nil return piece end))";
    bench.fails(reader, "bytecode");
    bench.fails("\x1bLuaQ", "bytecode");
}

#[test]
fn what_a_script_tunes_ends_with_it() {
    let mut bench = Bench::new();
    let seeded = bench.eval("math.randomseed(5) return math.random(1e9)");
    bench.eval("cjson.encode_number_precision(2) collectgarbage('setpause', 7) redis.setresp(3)");
    assert_eq!(bench.eval("return {cjson.encode(1.234), true}"), "*2 $5 1.234 :1");
    assert_eq!(bench.eval("return collectgarbage('setpause', 200)"), ":200");
    bench.eval("math.randomseed(5)");
    assert_ne!(bench.eval("return math.random(1e9)"), seeded);
    bench.eval("collectgarbage('stop')");
    assert_eq!(bench.eval("for i = 1, 3e5 do local t = {} end return 1"), ":1");
}

#[test]
fn memory_is_bounded_wherever_it_is_allocated() {
    let mut bench = Bench::new();
    let shared =
        "local s = ('x'):rep(1e5) local t = {s, s, s, s} for i = 1, 12 do t = {t, t, t} end";
    for source in [
        "local t = {} for i = 1, 1e9 do t[i] = i end",
        "local t = {} while true do table.insert(t, 1) end",
        "local s = 'x' while true do s = s .. s end",
        "return ('x'):rep(2^31 - 1)",
        "return (('x'):rep(1e5):gsub('.', ('y'):rep(1e5)))",
        "local s = ('x'):rep(1e6) local function f() (s..'y'):gsub('y', f) end f()",
        "local t = {} while true do t[#t + 1] = coroutine.create(function() end) end",
        "local t = {} while true do t[#t + 1] = redis.call('LARGE') end",
        "load(function() return 'local a ' end)",
        "cjson.decode('[' .. ('{},'):rep(1e6) .. '1]')",
        "cmsgpack.unpack('\\221\\0\\15\\0\\0' .. ('\\144'):rep(1e6))",
        "cjson.encode_sparse_array(false, 0) cjson.encode({[2^30] = 1})",
        "local s, t = ('x'):rep(1e6), {} for i = 1, 99 do t[i] = s end redis.call(unpack(t))",
        &format!("{shared} return t"),
        &format!("{shared} cjson.encode(t)"),
        &format!("{shared} cmsgpack.pack(t)"),
    ] {
        bench.fails(source, "not enough memory: scripts may use 8388608 bytes");
        assert!(bench.interpreter.used_bytes() < LIMIT_BYTES / 4, "after {source}");
    }
}

#[test]
fn depth_and_ranges_are_bounded() {
    // Scripts run on stacks of this size.
    let thread = std::thread::Builder::new().stack_size(8 << 20).spawn(|| {
        let mut bench = Bench::new();
        for (source, reason) in [
            ("('a'):rep(3e5):find(('a?'):rep(3e5))", "pattern too complex"),
            ("unpack({}, -2^31, 2^31 - 1)", "too many results"),
            ("unpack({}, 0, 2^31 - 1)", "too many results"),
            ("local function f() return 1 + f() end f()", "stack overflow"),
            ("local function f() ('a'):gsub('a', f) end f()", "stack overflow"),
            ("local function f() coroutine.wrap(f)() end f()", "stack overflow"),
            ("local function f() table.sort({1, 2}, f) end f()", "stack overflow"),
            ("assert(loadstring(('('):rep(1e5)))", "too many syntax levels"),
            ("cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e5))", "too many nested"),
            ("cjson.encode_max_depth(1e9) local t = {} t[1] = t cjson.encode(t)", "nesting"),
            ("cmsgpack.unpack(('\\145'):rep(1e5))", "stack overflow"),
            ("cmsgpack.unpack(('\\1'):rep(1e5))", "stack overflow"),
            ("struct.unpack(('b'):rep(1e5), ('b'):rep(1e5))", "stack overflow"),
        ] {
            bench.fails(&format!("local _ = 0; {source}"), reason);
        }
        assert!(bench.eval("local t = {} t[1] = t return t").ends_with("reached lua stack limit"));
    });
    thread.unwrap().join().unwrap();
}

#[test]
fn a_chunks_name_survives_collection_during_its_parse() {
    let source = "collectgarbage('setpause', 0) collectgarbage('setstepmul', 0)
        for i = 1, 200 do
            local pieces = {'first_name_' .. i, ' = = '}
            local _, text = load(function() collectgarbage() return table.remove(pieces, 1) end)
            assert(text:find('(load):1:', 1, true) == 1, text)
        end return 1";
    assert_eq!(Bench::new().eval(source), ":1");
}

#[test]
fn a_kill_cannot_be_swallowed_or_outrun() {
    let mut bench = Bench::new();
    for source in [
        "while true do end",
        "while true do pcall(spin) end",
        "while true do xpcall(spin, spin) end",
        "xpcall(error, spin) redis.call('ECHO', 1)",
        "while true do coroutine.resume(coroutine.create(spin)) end",
        "coroutine.resume(coroutine.create(spin)) redis.pcall('ECHO', 1)",
        "coroutine.resume(coroutine.create(spin)) return 1",
        "load(spin) error('other')",
        "local function f(n) for i = 1, n and 9 or 0 do coroutine.wrap(f)(n > 0 and n - 1) end end f(50)",
        "string.find(('a'):rep(60), ('a?'):rep(60) .. ('a'):rep(60) .. 'b')",
        "table.insert({}, -2^31, 1)",
    ] {
        bench.host = Mock { breaths_left: Some(20), calls: 0 };
        let reply = bench.eval(&format!("local function spin() while true do end end {source}"));
        assert!(reply.starts_with("-ERR Script killed by user"), "{source} gave {reply}");
        assert_eq!(bench.host.calls, 0, "{source}");
        bench.host = Mock::default();
        assert_eq!(bench.eval("for i = 1, 1e4 do end return 1"), ":1");
    }
}

#[test]
fn slow_instructions_breathe_more_often() {
    let mut bench = Bench::new();
    bench.host.breaths_left = Some(20);
    let reply = bench.eval("local s = ('x'):rep(3e5) for i = 1, 50 do local t = s .. i end");
    assert!(reply.starts_with("-ERR Script killed by user"), "{reply}");
}

#[test]
fn only_the_least_recently_used_scripts_of_eval_are_evicted() {
    let mut bench = Bench::new();
    bench.interpreter.add_script(&bench.cache, b"return 'pinned'", true).unwrap();
    for number in 0..600 {
        bench.eval(&format!("return {number}"));
        bench.eval("return 0");
    }
    let mut is_known = |source: &str| {
        bench.interpreter.script(&bench.cache, &Sha::of(source.as_bytes())).unwrap().is_some()
    };
    let known = ["return 'pinned'", "return 0", "return 100", "return 101"].map(&mut is_known);
    assert_eq!(known, [true, true, false, true]);
    assert_eq!((bench.cache.stats().scripts, bench.cache.stats().evicted), (501, 100));
    bench.cache.flush();
    assert!(bench.interpreter.script(&bench.cache, &Sha::of(b"return 0")).unwrap().is_none());
}

#[test]
fn libraries_keep_their_variables_unless_they_hoard() {
    let mut bench = Bench::new();
    let source = |text: &str| Arc::<[u8]>::from(text.as_bytes());
    let counter = source(
        "#!lua name=a\nlocal n, all = 0, {}
        redis.register_function('count', function() n = n + 1 return n end)
        redis.register_function('hoard', function() while true do all = {all} end end)",
    );
    let other = source("#!lua name=b\nredis.register_function('other', function() end)");
    bench.interpreter.install_libraries([&counter].into_iter()).unwrap();
    assert_eq!(bench.fcall("count"), ":1");
    bench.interpreter.install_libraries([&other, &counter].into_iter()).unwrap();
    assert_eq!(bench.fcall("COUNT"), ":2");
    assert!(bench.fcall("hoard").contains("not enough memory"));
    assert_eq!(bench.fcall("count"), ":1");
    let endless =
        bench.interpreter.inspect_library(b"#!lua name=c\nwhile 1 do end", &mut |_, _| {});
    assert!(endless.unwrap_err().0.ends_with(b"FUNCTION LOAD timeout"));
}

/// Debug builds of Lua assert on misuse of its stack, so this checks the native code too.
#[test]
fn libraries_round_trip_and_survive_damaged_input() {
    const ROUND_TRIP: &str = "math.randomseed(ARGV[1])
        local r = math.random
        local function text() local t = {} for i = 1, r(0, 40) do t[i] = r(0, 255) end
            return string.char(unpack(t)) end
        local function make(depth)
            local kind = r(depth > 0 and 6 or 4)
            if kind == 1 then return text() end
            if kind == 2 then return r(-99999, 99999) * 2 ^ r(-3, 25) end
            if kind <= 4 then return kind == 3 end
            local t = {}
            for i = 1, r(0, depth == 1 and 40 or 4) do t[kind == 5 and i or text()] = make(depth - 1) end
            return t
        end
        local function same(a, b)
            if type(a) ~= 'table' or type(b) ~= 'table' then return a == b end
            for k, v in pairs(a) do if not same(v, b[k]) then return false end end
            for k in pairs(b) do if a[k] == nil then return false end end
            return true
        end
        local value = make(3)
        for encode, decode in pairs{[cjson.encode] = cjson.decode, [cmsgpack.pack] = cmsgpack.unpack} do
            local encoded = encode(value)
            assert(same(value, decode(encoded)), encoded)
            for i = 1, 10 do
                local at = r(#encoded)
                pcall(decode, encoded:sub(1, at - 1) .. string.char(r(0, 255)) .. encoded:sub(at + r(0, 2)))
            end
        end
        local n, s = r(-2^30, 2^30), text()
        assert(same({n, n / 4, s}, {unpack({struct.unpack('>!4i5dBc0', struct.pack('>!4i5dBc0', n, n / 4, #s, s))}, 1, 3)}))
        assert(bit.ror(bit.rol(n, #s), #s) == n and bit.bxor(n, bit.bnot(n)) == -1)
        assert(bit.tobit(tonumber(bit.tohex(n), 16)) == n)
        pcall(struct.unpack, ARGV[2], s, r(-1, 9)) pcall(struct.pack, ARGV[2], n, s, n, s) pcall(struct.size, ARGV[2])
        pcall(string.gsub, ARGV[2], ARGV[3], ARGV[3]) pcall(string.find, ARGV[3], ARGV[3], r(-9, 9))
        pcall(cjson.decode, ARGV[4])
        return 1";
    let (mut bench, mut random) = (Bench::new(), fastrand::Rng::with_seed(7));
    for seed in 0..1500 {
        let mut spell = |letters: &[u8]| -> Vec<u8> {
            (0..random.usize(..10)).map(|_| letters[random.usize(..letters.len())]).collect()
        };
        let (format, pattern) = (spell(b"bBhHlLTiIfdxcs<>! 01389"), spell(b"ab1%%[]^$()*+-?.f"));
        let (json, seed) = (spell(b"[{\"\\u0x1.e-+,:]}nai"), seed.to_string());
        let reply = bench.eval_with(ROUND_TRIP, &[seed.as_bytes(), &format, &pattern, &json]);
        assert_eq!(reply, ":1", "seed {seed}");
    }
}
