//! Scripts, functions, and the libraries that they use.

use fastrand::Rng;
use testkit::Frame;

use super::keyspace::pick;
use super::{Duel, for_each_setup};

/// Defines `show`, which spells any values without depending on the order of a table's keys.
const SHOW: &str = "local function show(...)
    local parts = {}
    for i = 1, select('#', ...) do
        local value = select(i, ...)
        if type(value) == 'table' then
            local fields = {}
            for k, v in pairs(value) do fields[#fields + 1] = show(k) .. '=' .. show(v) end
            table.sort(fields)
            parts[i] = '{' .. table.concat(fields, ',') .. '}'
        elseif type(value) == 'number' then parts[i] = value ~= value and 'nan' or ('%.17g'):format(value)
        elseif type(value) == 'string' then parts[i] = ('%q'):format(value)
        else parts[i] = type(value) == 'boolean' and tostring(value) or type(value) end
    end
    return table.concat(parts, ' ')
end ";

const NUMBERS: &str = "0 -0 1 -1 2 3 31 32 -32 -33 127 128 -128 -129 255 256 65535 65536 -32768 \
    -32769 2^31 -2^31 -2^31-1 2^32 2^53 2^62 -2^63 2^63 1e14 1e15 99999999999999 7340032123456789 \
    0.5 -2.5 0.1 1/3 1e-4 1.5e-5 123456.789e3 1e100 1e308 5e-324 1/0 -1/0";

fn one_of(rng: &mut Rng, words: &str, separator: char) -> String {
    pick(rng, &Vec::from_iter(words.split(separator))).to_owned()
}

/// Up to `most` pieces, which are given with a `|` between them.
fn jumble(rng: &mut Rng, pieces: &str, most: usize) -> String {
    (0..rng.usize(..=most)).map(|_| one_of(rng, pieces, '|')).collect()
}

fn number(rng: &mut Rng) -> String {
    match rng.u8(..4) {
        0 => format!("{:e}", (rng.f64() - 0.5) * 10f64.powi(rng.i32(-8..18))),
        _ => one_of(rng, NUMBERS, ' '),
    }
}

/// A Lua expression. No table has two keys whose order could differ.
fn value(rng: &mut Rng, depth: usize) -> String {
    match rng.u8(..if depth == 0 { 7 } else { 12 }) {
        0..3 => number(rng),
        3 => format!("'{}'", jumble(rng, r#"a|b c|7|/|"|\\|\n|\r|\1|\127|\200|é"#, 5)),
        4 => format!("('x'):rep({})", one_of(rng, "31 32 255 256 65536", ' ')),
        5 => one_of(rng, "true false nil {} cjson.null type", ' '),
        6 => one_of(rng, "'12' '0x1F' '1e2' '' {1,nil,3} {[20]=1} {[0]=1} {[1.5]=1}", ' '),
        7..10 => format!("{{{}}}", values(rng, depth - 1, 4)),
        _ => {
            let field = one_of(rng, "name ok err double big_number", ' ');
            format!("{{{field}={}}}", value(rng, depth - 1))
        }
    }
}

fn values(rng: &mut Rng, depth: usize, most: usize) -> String {
    Vec::from_iter((0..rng.usize(..=most)).map(|_| value(rng, depth))).join(",")
}

fn same(duel: &mut Duel, request: &[&str]) -> Frame {
    duel.check(request, |_| {})
}

/// Compares the values of a Lua expression, or its error.
fn evaluate(duel: &mut Duel, expression: &str, arguments: &[&[u8]]) -> Frame {
    let script = format!("{SHOW}return show({expression})");
    let request = [&[b"EVAL", script.as_bytes(), b"0"], arguments].concat();
    let (ours, redis) = duel.both(&request);
    let arguments = Vec::from_iter(arguments.iter().map(|word| word.escape_ascii().to_string()));
    duel.require(ours == redis, || {
        format!("{expression} with {arguments:?}\nours:  {ours}\nredis: {redis}")
    });
    ours
}

#[test]
fn values_cross_between_lua_and_commands() {
    const CALLS: &str = "'GET','k'|'GET','none'|'INCR','k'|'MGET','k','none'|'TYPE','k'|'PING'|\
        'LPUSH','k',1|'LRANGE','l',0,-1|'RPUSH','l',1,2.5|'BLPOP','none',0|'LPOP','none',2|'GET'|\
        'NOSUCH'||'GET',{}|'EVAL','return 1',0|'CLIENT','NOSUCH'|'CLIENT'|'SELECT',3|'DBSIZE'|\
        'XADD','s','1-*','f','v'|'XREAD','STREAMS','s',0|'XREAD','BLOCK',0,'STREAMS','s','$'|\
        'CONFIG','GET','databases'|'FUNCTION','LIST'|'DEL','k','l','s'";
    for_each_setup(|duel, rng| {
        for _ in 0..150 {
            let protocol = format!("redis.setresp({})", rng.u8(2..=3));
            let call = format!("{}({})", pick(rng, &["call", "pcall"]), one_of(rng, CALLS, '|'));
            let result = match rng.u8(..10) {
                0..3 => format!("redis.{call}"),
                3 => format!("show(pcall(function() return redis.{call} end))"),
                4 => format!("redis.call('ECHO',{})", value(rng, 0)),
                5 => format!("{{{}={{[{}]=2}}}}", pick(rng, &["map", "set"]), number(rng)),
                6 => format!("{{verbatim_string={{format='md',string={}}}}}", value(rng, 0)),
                _ => value(rng, 3),
            };
            let script = format!("{SHOW}{protocol} return {result}");
            let (ours, redis) = duel.both(&[pick(rng, &["EVAL", "EVAL", "EVAL_RO"]), &script, "0"]);
            duel.require(ours == redis, || format!("{result}\nours:  {ours}\nredis: {redis}"));
        }
    });
}

#[test]
fn the_api_and_the_changed_builtins_agree() {
    const FUNCTIONS: &str = "redis.error_reply redis.status_reply redis.sha1hex redis.setresp \
        redis.set_repl redis.acl_check_cmd redis.replicate_commands tonumber unpack \
        rawget bit.tobit bit.bnot bit.bswap bit.band bit.bor bit.bxor bit.lshift \
        bit.rshift bit.arshift bit.rol bit.ror bit.tohex table.remove table.maxn";
    for_each_setup(|duel, rng| {
        for _ in 0..200 {
            let function = one_of(rng, FUNCTIONS, ' ');
            evaluate(duel, &format!("{function}({})", values(rng, 1, 3)), &[]);
        }
        for _ in 0..20 {
            let (seed, n, at) = (rng.i32(..), number(rng), rng.i8(-2..6));
            let random = "math.random(), math.random(9), math.random(-5, 1e6)";
            evaluate(duel, &format!("math.randomseed({seed}), {random}, tostring({n})"), &[]);
            let insert = format!("table.insert(t, {at}, 9) return t, table.remove(t, {at}), #t");
            evaluate(duel, &format!("(function(t) {insert} end)({{1, 2, 3}})"), &[]);
            evaluate(
                duel,
                &format!(
                    "('ab'):rep({at}), pcall(error, {{err = 1}}), xpcall(error, type), loadstring('+')"
                ),
                &[],
            );
            evaluate(duel, &format!("error({n})"), &[]);
        }
    });
}

#[test]
fn patterns_agree() {
    const PATTERN: &str = "a|b|1|.|%a|%d|%S|%p|%z|[ab]|[^a]|[a-c%d]|[]]|*|+|-|?|(|)|()|(a)|(.-)|^|$|%1|%b()|%f[a]|%|[";
    const USES: &str = "s:find(p)|s:find(p, -3)|s:find(p, 2, true)|s:match(p)|s:match(p, 20)|\
        s:gsub(p, r)|s:gsub(p, r, 1)|s:gsub(p, {a = 1, b = false, ab = {}})|s:gsub(p, show)|\
        s:gsub(p, setmetatable({}, {__index = function(_, k) return k .. k end}))|\
        (function(f) return {f()}, {f()}, {f()} end)(s:gmatch(p))";
    for_each_setup(|duel, rng| {
        for _ in 0..400 {
            let (subject, pattern) = (jumble(rng, "a|b|1| |(|)|]|\0", 8), jumble(rng, PATTERN, 4));
            let replacement = jumble(rng, "x|%0|%1|%2|%%|%", 3);
            let body = one_of(rng, USES, '|');
            let expression = format!("(function(s, p, r) return show({body}) end)(unpack(ARGV))");
            evaluate(
                duel,
                &expression,
                &[subject, pattern, replacement].each_ref().map(|w| w.as_bytes()),
            );
        }
    });
}

#[test]
fn cjson_agrees() {
    const TEXT: &str = r#"{|}|[|]|[|]|,|,|:|"a":|"b"|"|\|"\u00e9\n"|"\ud83d\ude00"|"\ud83d"|"\x"| |1|-|0|.5|e3|E|+|0x1F|inf|NaN|true|false|null|nul"#;
    const SETTINGS: &str = "encode_sparse_array(true)|encode_sparse_array(false, 0)|\
        encode_max_depth(2)|decode_max_depth(1)|encode_number_precision(3)|\
        encode_number_precision(15)|encode_invalid_numbers('null')|encode_invalid_numbers(true)|\
        decode_invalid_numbers(false)|decode_invalid_numbers('no')|encode_keep_buffer()|\
        decode_array_with_array_mt(true)|encode_max_depth(1, 2)";
    for_each_setup(|duel, rng| {
        for _ in 0..300 {
            let (value, text) = (value(rng, 3), jumble(rng, TEXT, 6));
            let body = match rng.u8(..4) {
                0 => format!("json.encode({value})"),
                1 => format!("json.encode(json.decode(json.encode({value})))"),
                _ => "json.decode(ARGV[1])".into(),
            };
            // In Redis, a setting of `cjson` itself would outlast the script.
            let expression = match rng.bool() {
                true => format!("(function(json) return show({body}) end)(cjson)"),
                false => format!(
                    "(function(json) return show(json.{}), {body} end)(cjson.new())",
                    one_of(rng, SETTINGS, '|')
                ),
            };
            evaluate(duel, &expression, &[text.as_bytes()]);
        }
    });
}

#[test]
fn cmsgpack_and_struct_agree() {
    const FORMAT: &str = "b|B|h|H|l|L|T|i|I|i3|I5|i8|I12|f|d|x|c|c2|Bc0|s|<|>|!|!4|!3| |z|i33";
    for_each_setup(|duel, rng| {
        for _ in 0..120 {
            let packed = format!("cmsgpack.pack({})", values(rng, 3, 3));
            evaluate(duel, &format!("{packed}, cmsgpack.unpack({packed})"), &[]);
            let holes = jumble(rng, "1,|nil,|2,", 9);
            evaluate(
                duel,
                &format!("#cmsgpack.unpack('\\153' .. cmsgpack.pack({holes}1,1,1,1,1,1,1,1,1))"),
                &[],
            );

            let mut byte = || if rng.bool() { rng.u8(..4) } else { rng.u8(0x80..0xe4) };
            let bytes = [(); 12].map(|()| byte());
            let (bytes, offset) = (&bytes[..rng.usize(..=12)], rng.i8(-1..5));
            let unpack = match rng.u8(..3) {
                0 => "unpack(ARGV[1])".into(),
                1 => format!("unpack_one(ARGV[1], {offset})"),
                _ => format!("unpack_limit(ARGV[1], {}, {offset})", rng.u8(..3)),
            };
            evaluate(duel, &format!("cmsgpack.{unpack}"), &[bytes]);

            let format = jumble(rng, FORMAT, 4);
            let fields = [(); 4].map(|()| number(rng))[..rng.usize(2..=4)].join(",");
            evaluate(duel, &format!("struct.pack('{format}', {fields})"), &[]);
            evaluate(duel, &format!("struct.size('{format}')"), &[]);
            evaluate(
                duel,
                &format!(
                    "struct.unpack('{format}', ARGV[1], {})",
                    rng.usize(..3.min(bytes.len() + 2))
                ),
                &[bytes],
            );
        }
    });
}

#[test]
fn scripts_are_cached_and_checked_alike() {
    const SHEBANGS: &str = "|||#!lua\n|#!lua flags=no-writes\n|#!lua flags=allow-oom,no-cluster\n|\
        #!lua flags=\n|#!lua flags=what\n|#!lua name=x\n|#!js\n|#!lua \"\n|#!lua";
    const BODIES: &str =
        "return {KEYS, ARGV}|return redis.call('INCR', 'n')|return +|x = 1|return x";
    for_each_setup(|duel, rng| {
        for _ in 0..150 {
            let script = one_of(rng, SHEBANGS, '|') + &one_of(rng, BODIES, '|');
            let sha = same(duel, &["EVAL", "return redis.sha1hex(ARGV[1])", "0", &script]);
            let sha = sha.as_text().unwrap().to_owned();
            let keys = pick(rng, &["0", "1", "2", "2", "3", "-1", "x"]);
            let run = |name, script| vec![name, script, keys, "a", "b"];
            // A restart empties our cache, so each batch starts by emptying both.
            let mut requests = vec![vec!["SCRIPT", "FLUSH"]];
            let capitals = sha.to_uppercase();
            requests.extend((0..4).map(|_| match rng.u8(..9) {
                0 | 1 => run(pick(rng, &["EVAL", "EVAL_RO"]), &script),
                2..5 => {
                    run(pick(rng, &["EVALSHA", "EVALSHA_RO"]), pick(rng, &[&sha, &capitals, "x"]))
                }
                5 => vec!["SCRIPT", "LOAD", &script],
                6 => vec!["SCRIPT", "EXISTS", &sha, &capitals, "x"],
                7 => vec!["SCRIPT", "FLUSH", pick(rng, &["SYNC", "async", "x"])],
                _ => vec!["SCRIPT", "KILL"],
            }));
            duel.check_all(&requests, |_| {});
        }
        same(duel, &["SCRIPT", "DEBUG", "NO"]);
        same(duel, &["SCRIPT", "DEBUG", "maybe"]);
    });
}

fn library(rng: &mut Rng) -> String {
    const BAD_HEADERS: &str = "|#!lua|#!lua name=a name=b|#!lua name=a-b|#!js name=a|#!lua x=y";
    const REGISTRATIONS: &str = "('f', echo)|('g', write)|('H', echo)|('f', write)|\
        {function_name='g', callback=write, flags={'no-writes'}, description='text'}|\
        {function_name='i', callback=echo, flags={'allow-stale', 'NO-WRITES'}}";
    const BAD_REGISTRATIONS: &str = "()|('f')|('f', 1)|({}, echo)|('a b', echo)|{callback=echo}|\
        {function_name='f'}|{x=1}|{flags={'x'}}|{flags=1}|{callback=1}|{description={}}|(redis.call)|(math)|(";
    let header = match rng.u8(..8) {
        0 => one_of(rng, BAD_HEADERS, '|'),
        _ => format!("#!LUA name={}", pick(rng, &["a", "b", "B"])),
    };
    let mut code = format!(
        "{header}\nlocal function echo(k, a) return {{k, a}} end
        local function write(k) return redis.call('INCR', k[1]) end"
    );
    for _ in 0..rng.u8(..3) {
        let choices = if rng.u8(..6) == 0 { BAD_REGISTRATIONS } else { REGISTRATIONS };
        code += &format!("\nredis.register_function{}", one_of(rng, choices, '|'));
    }
    code
}

/// Redis lists libraries and functions in the order of its hash tables, and names any one of
/// several that collide.
fn in_any_order(reply: &mut Frame) {
    match reply {
        Frame::Array(items) => {
            items.iter_mut().for_each(in_any_order);
            if items.iter().all(|item| item.field("name").or(item.field("engine")).is_some()) {
                items.sort_by_key(Frame::to_string);
            }
        }
        Frame::Map(pairs) => pairs.iter_mut().for_each(|(_, value)| in_any_order(value)),
        Frame::Error(_) if reply.to_string().ends_with(" already exists") => {
            *reply = Frame::Bulk(reply.to_string()[..19].into());
        }
        _ => {}
    }
}

#[test]
fn functions_agree() {
    for_each_setup(|duel, rng| {
        same(duel, &["FUNCTION", "FLUSH"]);
        let mut payloads = vec![b"junk".to_vec()];
        for _ in 0..300 {
            let code = library(rng);
            let mut request = match rng.u8(..20) {
                0..4 => vec!["FUNCTION", "LOAD", &code],
                4..7 => vec!["FUNCTION", "LOAD", pick(rng, &["REPLACE", "replace", "x"]), &code],
                7 => vec!["FUNCTION", "DELETE", pick(rng, &["a", "b", "A"])],
                8 => vec!["FUNCTION", pick(rng, &["STATS", "KILL", "LIST", "FLUSH"])],
                9 => vec!["FUNCTION", "LIST", "LIBRARYNAME", pick(rng, &["b*", "?"]), "WITHCODE"],
                10 => vec![
                    "FUNCTION",
                    pick(rng, &["LIST", "FLUSH"]),
                    pick(rng, &["x", "LIBRARYNAME", "SYNC"]),
                ],
                11 => {
                    // Each server restores the other's payloads as well as its own.
                    let (Frame::Bulk(ours), Frame::Bulk(redis)) = duel.both(&["FUNCTION", "DUMP"])
                    else {
                        panic!("a dump is a string");
                    };
                    payloads.extend([ours, redis]);
                    continue;
                }
                12 | 13 => {
                    let policy = pick(rng, &["APPEND", "REPLACE", "FLUSH", "x"]).as_bytes();
                    let payload = &payloads[rng.usize(..payloads.len())];
                    let request = [b"FUNCTION", &b"RESTORE"[..], payload, policy];
                    duel.check(&request[..rng.usize(3..=4)], in_any_order);
                    continue;
                }
                _ => vec![pick(rng, &["FCALL", "FCALL_RO"]), pick(rng, &["f", "G", "h", "i"])],
            };
            if request[0] != "FUNCTION" {
                request.extend([pick(rng, &["1", "1", "1", "0", "3", "-1", "x"]), "key", "more"]);
            }
            duel.check(&request, in_any_order);
        }
    });
}
