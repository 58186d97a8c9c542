-- The event as scripts see it, and the promise that what they do not touch does not change.

local t = require "support"

-- Starts a weir whose one handler is `body`, and which then replies with `ev`.
local function handler(body)
  return t.start(
    "weir.on('*', function(ev)\n" .. body .. "\nweir.reply(ev) end)",
    { flags = { queue = "memory" } }
  )
end

-- The bytes of the data after `body` has run on it, which must not depend on the mode.
local function edited(data, body)
  local server = handler(body)
  local result = server:binary({ data = t.raw(data) }):expect(200).body
  t.contains(server:structured({ data = t.raw(data) }):expect(200).body, '"data":' .. result)
  t.contains(server:batch({ { data = t.raw(data) } }):expect(200).body, '"data":' .. result)
  return result
end

-- The values of the Lua expressions in `list`, for the event in `request`.
local function seen(request, list)
  return handler("ev = { type = 'seen', data = { " .. list .. " } }")
    :request(request)
    :expect(200)
    :event().data
end

describe("untouched data", function()
  for name, data in pairs {
    ["keeps empty arrays and objects apart"] = '{"tags":[],"meta":{}}',
    ["keeps its nulls"] = '{"a":null,"r":[4,null,6]}',
    ["keeps the spelling of its numbers"] = '{"id":9007199254740993,"p":1.10,"e":1E400,"z":-0.0}',
    ["keeps the order of its keys"] = '{"z":1,"a":2}',
    ["keeps the spelling of its strings"] = '{"s":"\\u00e9\\/\\u0000"}',
  } do
    it(name, function()
      local expected = data:sub(1, -2) .. ',"m":1}'
      assert.equal(expected, edited(data, "ev.data.m = 1"))
      assert.equal(expected, edited(data, "ev:set('m', 1)"))
    end)
  end

  it("is the same bytes after being read", function()
    local data = '{ "b":1,  "a":"\\u00e9\\u0000" }'
    assert.equal(data, edited(data, [[assert(ev:get "b" == 1 and ev.data.a == "é\0")]]))
  end)

  it("keeps its spelling when moved into another event", function()
    local data = '{"id":9007199254740993,"line":{"z":1.10,"a":[]}}'
    local body = "ev = ev:child { type = 'c', data = { id = ev.data.id, line = ev.data.line } }"
    assert.equal(data, edited(data, body))
  end)
end)

describe("ev.data", function()
  it("is a real Lua value for any JSON type", function()
    local request =
      t.structured { datacontenttype = "application/vnd.shop+json", data = t.raw '{"r":[4,null,6]}' }
    assert.same({ "table", 3, true }, seen(request, "type(ev.data), #ev.data.r, ev.data.r[2] == weir.null"))
  end)

  it("is the bytes for other types, and nil when there is none", function()
    local request = t.binary { datacontenttype = "text/plain", data = "{}" }
    assert.same({ "{}", "{}" }, seen(request, "ev.data, ev.raw"))
    assert.same({ true }, seen(t.binary(), "ev.data == nil"))
  end)

  it("holds exact values for integers that a double cannot", function()
    local request =
      t.binary { data = t.raw '{"a":9007199254740993,"b":9007199254740993,"n":1767225600123456}' }
    assert.same(
      { "9007199254740993", "#9007199254740993", true, "1767225600123456" },
      seen(request, "tostring(ev.data.a), '#' .. ev.data.a, ev.data.a == ev.data.b, weir.text(ev.data.n)")
    )
  end)

  it("is written with new keys sorted, and numbers in their shortest form", function()
    assert.equal(
      '{"z":1,"a":[],"b":{},"c":0.30000000000000004,"d":1000000000000000,"e":null}',
      edited(
        '{"z":1}',
        "local d = ev.data; d.e, d.d, d.c, d.b, d.a = weir.null, 1e15, 0.1 + 0.2, {}, weir.array()"
      )
    )
  end)

  it("gives its event a 400 when it claims to be JSON and is not", function()
    local broken = t.binary { datacontenttype = "application/json", data = '{"a":' }
    handler("local _ = ev.data"):request(broken):expect(400, "JSON")
    handler("ev:get 'a'"):request(broken):expect(400, "JSON")
  end)

  it("names the path of a value that JSON cannot hold", function()
    local server = handler [[
      local cycle = {}; cycle[1] = cycle
      local values = { nan = 0 / 0, inf = 1 / 0, fn = print, cycle = cycle, bytes = "\255", mixed = { 1, a = 2 } }
      ev.data = { items = { { [ev.id] = values[ev.id] } } }
    ]]
    for _, id in ipairs { "nan", "inf", "fn", "cycle", "bytes", "mixed" } do
      server:binary({ id = id }):expect(500)
      server:wait_for_log("data%.items%[1%]%." .. id)
    end
  end)
end)

describe("ev:get and ev:set", function()
  local DATA = '{"customer":{"tier":"gold","none":null},"items":[{"sku":"A"},{"sku":"B"}],"a.b":1}'

  it("read by path, from 1, with a default for what is missing or null", function()
    local reads = [[
      ev:get "customer.tier", ev:get "items[2].sku", ev:get { "a.b" }, ev:get "items[1]",
      ev:get("customer.none", "null"), ev:get("items[3].sku", "missing"), ev:get "x.y" == nil
    ]]
    assert.same(
      { "gold", "B", 1, { sku = "A" }, "null", "missing", true },
      seen(t.binary { data = t.raw(DATA) }, reads)
    )
  end)

  it("replace, remove, and create the objects on the way", function()
    assert.equal(
      '{"customer":{"none":null},"items":[{"sku":"A"},{"sku":[1]}],"a.b":1,"x":{"y":true}}',
      edited(DATA, "ev:set('items[2].sku', { 1 }); ev:set('customer.tier', nil); ev:set('x.y', true)")
    )
  end)

  it("always agree with ev.data and ev.raw", function()
    local body = [[
      ev:set("a", 1); assert(ev.data.a == 1)
      ev.data.b = 2; assert(ev:get "b" == 2)
      local data = ev.data; ev:set("c", 3); assert(data.c == 3)
      assert(ev.raw == '{"a":1,"b":2,"c":3}')
      ev.raw = '{"d":4}'; assert(ev.data.d == 4 and ev:get "a" == nil)
    ]]
    assert.equal('{"d":4}', edited("{}", body))
  end)
end)

describe("attributes", function()
  it("are fields to read, assign and remove", function()
    local server =
      handler "ev.type, ev.old, ev.count, ev.big, ev.ok = ev.type .. '.v2', nil, ev.count + 1, 2^40, true"
    assert.same(
      t.event { id = "a", type = "test.v2", count = 6, big = "1099511627776", ok = true },
      server:structured({ id = "a", old = "x", count = 5 }):expect(200):event()
    )
  end)

  it("are text when they came in a header", function()
    assert.same({ "5", "true" }, seen(t.binary { count = 5, ok = true }, "ev.count, ev.ok"))
  end)

  it("are checked on assignment, at the script's line", function()
    local server = handler [[
      if ev.id == "name" then ev.room_id = 1 end
      if ev.id == "value" then ev.region = {} end
      if ev.id == "time" then ev.time = "noon" end
    ]]
    for line, case in ipairs {
      { "name", "roomid" },
      { "value", "region" },
      { "time", "time" },
    } do
      server:binary({ id = case[1] }):expect(500)
      server:wait_for_log("pipeline%.lua:" .. line + 1 .. ":[^\n]*" .. case[2])
    end
  end)

  it("that are required cannot be missing from an output", function()
    local server = handler "ev.source = nil"
    server:binary():expect(500)
    server:wait_for_log "source is missing"
  end)

  it("that a method shadows are reached by attr and set_attr", function()
    local event = handler("ev:set_attr('raw', ev:attr 'child')"):binary({ child = "x" }):expect(200):event()
    assert.equal("x", event.raw)
  end)

  it("are listed by attrs, and printed by tostring", function()
    local fields = t.event { region = "eu" }
    local values =
      seen(t.structured(fields, { path = "/in/here?q" }), "ev:attrs(), tostring(ev), ev.request_path")
    assert.same({ fields, fields, "/in/here" }, { values[1], t.json.decode(values[2]), values[3] })
  end)
end)

describe("new events", function()
  it("get an id, a source and a time from weir.event", function()
    local event =
      handler("ev = weir.event { type = 'new', data = { n = 1 } }"):structured():expect(200):event()
    assert.matches("^%x+%-%x+%-%x+%-%x+%-%x+$", event.id)
    assert.matches("^%d%d%d%d%-%d%d%-%d%dT", event.time)
    assert.same({ "/weir", "new", { n = 1 } }, { event.source, event.type, event.data })
  end)

  it("share nothing with the event that they are cloned from", function()
    assert.equal(
      '{"n":[1]}',
      edited('{"n":[1]}', "local _ = ev.data; local copy = ev:clone(); copy.data.n[1] = 2")
    )
  end)

  it("are copied when they are given out", function()
    local server = handler "ev.data.n = 1; weir.reply(ev); ev.data.n = 2"
    assert.same({ { n = 1 }, { n = 2 } }, t.pluck(server:binary({ data = {} }):events(), "data"))
  end)

  it("inherit only their lineage as children", function()
    local server = handler "ev = ev:child { type = 'child' }"
    local trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
    local parent =
      { id = "p", traceparent = trace, tracestate = "a=b", partitionkey = "k", subject = "s", data = 1 }
    local child = server:structured(parent):expect(200):event()
    child.id, child.time = nil, nil
    assert.same({
      specversion = "1.0",
      type = "child",
      source = "/spec",
      traceparent = trace,
      tracestate = "a=b",
      partitionkey = "k",
      correlationid = "p",
      causationid = "p",
    }, child)
    assert.equal("first", server:structured({ correlationid = "first" }):event().correlationid)
  end)

  it("get the same ids as children when their parent is sent again", function()
    local server = handler [[
      weir.reply(ev:child { type = "c" })
      weir.reply(ev:child { type = "c" })
      ev = ev:child({ type = "c" }, "key")
    ]]
    local function ids(parent)
      return t.pluck(server:structured(parent):expect(200):events(), "id")
    end
    assert.same(ids { id = "p" }, ids { id = "p" })

    local distinct = {}
    for _, parent in ipairs { { id = "p" }, { id = "q" }, { id = "p", source = "/other" } } do
      for _, id in ipairs(ids(parent)) do
        assert.is_nil(distinct[id])
        distinct[id] = true
      end
    end
  end)
end)

describe("an event kept past its handler", function()
  it("still works or raises, and never shows another's data", function()
    local server = t.start(
      [[
      local kept
      weir.on("*", function(ev)
        kept = kept or ev
        local ok, text = pcall(function() return kept.id .. kept:get "n" end)
        weir.reply { type = "seen", subject = ok and text or "raised" }
      end)
    ]],
      { flags = { workers = 1 } }
    )
    assert.equal("a1", server:structured({ id = "a", data = { n = 1 } }):event().subject)
    local later = server:structured({ id = "b", data = { n = 2 } }):event().subject
    assert.is_true(later == "a1" or later == "raised", later)
  end)
end)
