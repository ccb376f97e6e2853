"""redis-py in both protocols."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import redis
from redis.cache import CacheConfig
from redis.exceptions import LockNotOwnedError

from support import URL, WAIT_LIMIT_SECONDS, wait_until


@pytest.fixture(params=[2, 3], ids=["RESP2", "RESP3"])
def protocol(request):
    return request.param


@pytest.fixture
def options(protocol):
    # Without the legacy forms, a reply has the same Python value in both protocols.
    return {
        "protocol": protocol,
        "decode_responses": True,
        "legacy_responses": False,
        "socket_timeout": WAIT_LIMIT_SECONDS,
    }


@pytest.fixture
def connect(options):
    with ExitStack() as clients:
        yield lambda **changes: clients.enter_context(redis.from_url(URL, **options | changes))


@pytest.fixture
def r(connect):
    client = connect()
    client.flushall()
    return client


def in_threads(count, work):
    with ThreadPoolExecutor(count) as pool:
        for future in [pool.submit(work) for _ in range(count)]:
            future.result()


def test_connection_and_introspection(r, connect, protocol):
    client = connect(client_name="shop", db=2)
    me = client.client_info()
    assert (me["name"], me["db"], int(me["resp"])) == ("shop", 2, protocol)
    assert me["lib-name"].startswith("redis-py")
    assert "shop" in [each["name"] for each in r.client_list()]
    client.set("key", 1)
    assert r.info("keyspace")["db2"]["keys"] == 1
    assert r.config_get("databases") == {"databases": "16"}
    assert r.command()["mset"]["step_count"] == 2
    assert r.command_getkeys("XREAD", "STREAMS", "a", "b", 0, 0) == ["a", "b"]


def test_strings_and_keys(r, connect):
    assert r.set("name", "Zoë", ex=1000, nx=True)
    assert r.set("name", "Bob", nx=True) is None
    assert 900 < r.ttl("name") <= 1000
    assert r.incrbyfloat("price", 1.25) == 1.25
    assert r.mget("name", "missing", "price") == ["Zoë", None, "1.25"]
    assert r.rename("name", "alias") and r.copy("alias", "twin")
    r.set("brief", 1, px=20)
    wait_until("the key expires", lambda: not r.exists("brief"))
    assert set(r.scan_iter(count=1)) == {"alias", "twin", "price"}

    raw, blob = connect(decode_responses=False), bytes(range(256)) * 4096
    raw.set("blob", blob)
    raw.restore("copy", 0, raw.dump("blob"))
    assert raw.get("copy") == blob


def test_lists(r):
    r.rpush("todo", 3, 1, 2, 1)
    assert r.lpos("todo", 1, count=0) == [1, 3]
    assert r.sort("todo", desc=True) == ["3", "2", "1", "1"]
    assert r.lmove("todo", "doing") == "3"
    assert r.lmpop(2, "none", "todo", direction="RIGHT", count=2) == ["todo", ["1", "2"]]
    assert r.blpop("none", timeout=0.01) is None
    with ThreadPoolExecutor() as pool:
        moved = pool.submit(r.blmove, "inbox", "doing", 0)
        wait_until("the move blocks", lambda: r.info("clients")["blocked_clients"] == 1)
        r.lpush("inbox", "new")
        assert moved.result() == "new"
    assert r.lrange("doing", 0, -1) == ["3", "new"]


def test_hashes(r):
    fields = {f"field:{number}": str(number) for number in range(600)}
    assert r.hset("wide", mapping=fields) == 600
    assert r.hgetall("wide") == dict(r.hscan_iter("wide")) == fields
    assert r.hincrbyfloat("wide", "field:1", 0.5) == 1.5
    assert r.hpexpire("wide", 20, "field:2", "none") == [1, -2]
    wait_until("the field expires", lambda: not r.hexists("wide", "field:2"))
    assert r.hmget("wide", "field:1", "field:2") == ["1.5", None]


def test_sets(r):
    r.sadd("odd", 1, 3, 5, 9)
    r.sadd("prime", 2, 3, 5)
    assert r.sinter("odd", "prime") == {"3", "5"}
    assert r.sdiffstore("rest", "odd", "prime") == 2
    assert r.smembers("rest") == {"1", "9"}
    assert r.smismember("odd", [1, 2]) == [1, 0]


def test_sorted_sets(r):
    r.zadd("week1", {"ann": 1.5, "bob": 4, "eve": float("inf")})
    r.zadd("week2", {"ann": 2})
    assert r.zunionstore("total", {"week1": 1, "week2": 2}) == 3
    assert r.zrange("total", 0, 1, withscores=True) == [["bob", 4], ["ann", 5.5]]
    assert r.zmscore("total", ["eve", "none"]) == [float("inf"), None]
    assert r.zrevrank("total", "bob") == 2
    assert r.bzpopmin(["none", "total"], 1) == ["total", "bob", 4]


def test_streams(r):
    ids = [r.xadd("jobs", {"number": number}) for number in range(3)]
    r.xgroup_create("jobs", "team", 0)
    first, second = (ids[0], {"number": "0"}), (ids[1], {"number": "1"})
    assert r.xreadgroup("team", "ann", {"jobs": ">"}, count=2) == {"jobs": [first, second]}
    assert r.xack("jobs", "team", ids[0]) == 1
    assert r.xautoclaim("jobs", "team", "bob", 0) == ["0-0", [second], []]
    assert r.xpending("jobs", "team")["consumers"] == [{"name": "bob", "pending": 1}]
    assert r.xinfo_groups("jobs")[0]["lag"] == 1
    assert r.xinfo_stream("jobs")["first-entry"] == first
    assert r.xinfo_stream("jobs", full=True)["groups"][0]["pel-count"] == 1


def test_bitmaps_counts_and_places(r):
    r.setbit("seen", 9, 1)
    assert (r.bitcount("seen"), r.bitpos("seen", 1)) == (1, 9)
    assert r.bitfield("level").incrby("u8", 0, 300, overflow="SAT").execute() == [255]
    r.pfadd("monday", "ann", "bob")
    r.pfadd("tuesday", "bob", "eve")
    assert r.pfcount("monday", "tuesday") == 3
    r.geoadd("towns", [10.75, 59.91, "Oslo", 5.32, 60.39, "Bergen", -9.14, 38.72, "Lisbon"])
    assert r.geodist("towns", "Oslo", "Bergen", "km") == pytest.approx(305, abs=2)
    near = r.geosearch("towns", member="Oslo", radius=400, unit="km", sort="ASC")
    assert near == ["Oslo", "Bergen"]


@pytest.mark.parametrize("transaction", [False, True])
def test_pipelines(r, transaction):
    pipe = r.pipeline(transaction=transaction)
    for number in range(1000):
        pipe.incr(f"n:{number % 10}")
    *totals, error, last = pipe.lpop("n:0").mget("n:1", "n:2").execute(raise_on_error=False)
    assert totals == [number // 10 + 1 for number in range(1000)]
    assert "WRONGTYPE" in str(error)
    assert last == ["100", "100"]


def test_watch_notices_a_rival(r):
    with r.pipeline() as pipe:
        pipe.watch("stock")
        r.set("stock", 1)
        pipe.multi()
        with pytest.raises(redis.WatchError):
            pipe.set("stock", 2).set("sold", 1).execute()
    assert r.mget("stock", "sold") == ["1", None]


def test_watched_transfers_lose_nothing(r):
    def transfer(pipe):
        ann, bob = map(int, pipe.mget("ann", "bob"))
        pipe.multi()
        pipe.set("ann", ann - 1).set("bob", bob + 1)

    r.mset({"ann": 100, "bob": 0})
    in_threads(4, lambda: [r.transaction(transfer, "ann", "bob") for _ in range(15)])
    assert r.mget("ann", "bob") == ["40", "60"]


def test_a_lock_excludes_others(r):
    def add_ten():
        for _ in range(10):
            with r.lock("guard", sleep=0.002, blocking_timeout=WAIT_LIMIT_SECONDS):
                r.set("total", int(r.get("total") or 0) + 1)

    in_threads(4, add_ten)
    assert r.get("total") == "40"


def test_a_lock_is_extended_and_lost(r):
    lock, rival = r.lock("guard", timeout=100), r.lock("guard")
    assert lock.acquire() and not rival.acquire(blocking=False)
    assert lock.extend(100) and r.ttl("guard") > 100
    lock.extend(0.02, replace_ttl=True)
    assert rival.acquire(blocking_timeout=WAIT_LIMIT_SECONDS)
    with pytest.raises(LockNotOwnedError):
        lock.release()
    assert rival.owned()


def test_scripts_and_functions(r):
    order = r.register_script("""
        local order = cjson.decode(ARGV[1])
        return {redis.call('RPUSH', KEYS[1], order.item), redis.call('INCRBY', order.item, order.count)}
    """)
    pears = {"keys": ["orders"], "args": ['{"item": "pear", "count": 3}']}
    assert order(**pears) == [1, 3]
    r.script_flush()
    assert order(**pears) == [2, 6]
    r.script_flush()
    assert order(**pears, client=r.pipeline()).get("pear").execute() == [[3, 9], "9"]
    with pytest.raises(redis.ResponseError, match="WRONGTYPE"):
        r.eval("return redis.call('GET', KEYS[1])", 1, "orders")

    library = """#!lua name=shop
        redis.register_function('stock', function(keys) return redis.call('GET', keys[1]) end)"""
    assert r.function_load(library, replace=True) == "shop"
    assert r.fcall("stock", 1, "pear") == "9"


def hear(subscriber):
    message = wait_until("a message arrives", subscriber.get_message)
    return message["type"], message["channel"], message["data"]


def test_pubsub(r):
    with r.pubsub() as subscriber:
        subscriber.subscribe("news")
        subscriber.psubscribe("n*")
        assert hear(subscriber) == ("subscribe", "news", 1)
        assert hear(subscriber) == ("psubscribe", "n*", 2)
        assert r.publish("news", "rain") == 2
        assert hear(subscriber) == ("message", "news", "rain")
        assert hear(subscriber) == ("pmessage", "news", "rain")
        subscriber.unsubscribe()
        assert hear(subscriber) == ("unsubscribe", "news", 1)
        assert r.pubsub_channels("news") == []
    wait_until("the pattern is dropped", lambda: r.publish("news", "sun") == 0)


def test_keyspace_notifications(r, request):
    request.addfinalizer(lambda: r.config_set("notify-keyspace-events", ""))
    r.config_set("notify-keyspace-events", "KA")
    with r.pubsub() as subscriber:
        subscriber.subscribe("__keyspace@0__:session")
        hear(subscriber)
        r.set("session", 1, px=20)
        assert [hear(subscriber)[2] for _ in range(3)] == ["set", "expire", "expired"]


@pytest.mark.parametrize("protocol", [3])
def test_client_side_caching(r, connect):
    cached = connect(cache_config=CacheConfig(), client_name="cached")
    r.mset({"colour": "red", "size": "S"})
    assert cached.get("colour") == "red"
    cached.ping()
    assert cached.get("colour") == "red"
    last_commands = [each["cmd"] for each in r.client_list() if each["name"] == "cached"]
    assert last_commands == ["ping"], "the second read should not reach the server"

    r.set("colour", "blue")
    wait_until("a write reaches the cache", lambda: cached.get("colour") == "blue")
    assert cached.mget("colour", "size") == ["blue", "S"]
    r.pexpire("size", 50)
    wait_until("expiry reaches it", lambda: cached.mget("colour", "size") == ["blue", None])
    assert cached.get("colour") == "blue"
    r.flushall()
    wait_until("a flush reaches it", lambda: cached.get("colour") is None)


def test_asyncio(r, options):
    async def relay():
        async with redis.asyncio.from_url(URL, **options) as client:
            takers = [client.brpop(f"lane:{lane}") for lane in range(8)]
            givers = [client.lpush(f"lane:{lane}", lane) for lane in range(8)]
            return (await asyncio.gather(*takers, *givers))[:8]

    assert asyncio.run(relay()) == [[f"lane:{lane}", str(lane)] for lane in range(8)]
