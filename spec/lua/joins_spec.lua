-- The rules of weir.join, on the virtual clock.

local test = require "weir.test"

-- `report(name)` makes a callback that tells the sink `out` what it was given.
local PRELUDE = [[
  local weir = require "weir"
  local out = weir.sink("out", { url = "http://out" })
  local function report(name)
    return function(got, key)
      local ids = {}
      for slot, ev in pairs(got) do ids[slot] = ev.id end
      out:send { type = name, data = { key = key, ids = ids } }
    end
  end
  local function join(changes)
    local spec = { by = "room", within = "30s", complete = report "complete", expired = report "expired" }
    if not changes.collect then spec.parts = { door = "door", motion = "motion" } end
    for name, value in pairs(changes) do spec[name] = value or nil end
    weir.join("j", spec)
  end
]]

local function load(body)
  return test.load { source = PRELUDE .. (body or "join {}") }
end

local function part(kind, id, room)
  return { type = kind, id = id, room = room or "r1" }
end

local function send(p, ...)
  for _, event in ipairs { ... } do
    local result = p:send(event)
    assert.equal(202, result.status, result.error)
  end
end

-- Each callback so far, as { name, ids, key }.
local function calls(p)
  local list = {}
  for i, event in ipairs(p.sinks.out.events) do
    list[i] = { event.type, event.data.ids, event.data.key }
  end
  return list
end

local function open_groups(p)
  return p:status().j.open_groups
end

describe("a join with parts", function()
  it("completes when each part has come, in any order, and keeps keys apart", function()
    local p = load()
    send(p, part("door", "d1"), part("motion", "m2", "r2"))
    assert.same({ {}, 2 }, { calls(p), open_groups(p) })
    send(p, part("door", "d2", "r2"), part("motion", "m1"))
    p:advance "1h"
    assert.same({
      { "complete", { door = "d2", motion = "m2" }, "r2" },
      { "complete", { door = "d1", motion = "m1" }, "r1" },
    }, calls(p))
    assert.same({ 0, 0 }, { open_groups(p), p:status().j.backlog })
  end)

  it("expires with what has come, when the window of its first part ends", function()
    local p = load 'join { parts = { door = "door", motion = "motion", glass = "glass" } }'
    send(p, part("door", "d"))
    p:advance "29s"
    send(p, part("motion", "m"))
    p:advance "999ms"
    assert.same({}, calls(p))
    p:advance "1ms"
    assert.same({ { "expired", { door = "d", motion = "m" }, "r1" } }, calls(p))
    assert.equal(0, open_groups(p))
  end)

  it("opens a new group for a part that comes after one has closed", function()
    local p = load()
    send(p, part("door", "d1"), part("motion", "m1"), part("motion", "m2"))
    p:advance "30s"
    send(p, part("door", "d2"))
    p:advance "30s"
    assert.same({
      { "complete", { door = "d1", motion = "m1" }, "r1" },
      { "expired", { motion = "m2" }, "r1" },
      { "expired", { door = "d2" }, "r1" },
    }, calls(p))
  end)

  it("lets a repeated part replace the earlier one, without moving the window", function()
    local p = load()
    send(p, part("door", "d1"))
    p:advance "20s"
    send(p, part("door", "d2"))
    assert.equal(1, p:status().j.backlog)
    p:advance "10s"
    assert.same({ { "expired", { door = "d2" }, "r1" } }, calls(p))
  end)

  it("ignores an event that the group already has, but not its id from another source", function()
    local p = load()
    send(p, part("door", "x"), part("motion", "x"))
    assert.same({}, calls(p))
    send(p, { type = "motion", id = "x", source = "/other", room = "r1" })
    assert.same({ { "complete", { door = "x", motion = "x" }, "r1" } }, calls(p))
  end)

  it("takes an event that matches two parts as the first by name", function()
    local p = load 'join { parts = { b = "*", a = "door" } }'
    send(p, part("door", "d"))
    p:advance "30s"
    assert.same({ { "expired", { a = "d" }, "r1" } }, calls(p))
  end)

  it("closes several groups of one key within a batch, in batch order", function()
    local p = load()
    local batch = { part("door", "d1"), part("motion", "m1"), part("motion", "m2"), part("door", "d2") }
    assert.equal(202, p:batch(batch).status)
    assert.same({
      { "complete", { door = "d1", motion = "m1" }, "r1" },
      { "complete", { door = "d2", motion = "m2" }, "r1" },
    }, calls(p))
  end)

  it("hands over its parts as they came", function()
    local p = load "join { complete = function(got) out:send(got.door) end }"
    local raw = '{ "id":9007199254740993,  "p":1.10 }'
    local door = { type = "door", room = "r1", level = 3, datacontenttype = "application/json", raw = raw }
    send(p, door, part("motion", "m"))
    assert.same({ raw, "3" }, { p.sinks.out.events[1].raw, tostring(p.sinks.out.events[1].level) })
  end)
end)

describe("a join that collects", function()
  local function items(p, ...)
    for _, id in ipairs { ... } do
      send(p, part("item", id))
    end
  end

  it("completes at its count, with the events in commit order, each once", function()
    local p = load 'join { collect = "item", count = 3 }'
    items(p, "c", "a", "c", "b", "d")
    p:advance "30s"
    assert.same({ { "complete", { "c", "a", "b" }, "r1" }, { "expired", { "d" }, "r1" } }, calls(p))
  end)

  it("completes at once with a count of one", function()
    local p = load 'join { collect = "item", count = "1" }'
    items(p, "a", "b")
    assert.same({ { "complete", { "a" }, "r1" }, { "complete", { "b" }, "r1" } }, calls(p))
  end)

  it("without a count completes when its window ends", function()
    local p = load 'join { collect = "item" }'
    items(p, "a", "b")
    p:advance "29s"
    assert.same({}, calls(p))
    p:advance "1s"
    assert.same({ { "complete", { "a", "b" }, "r1" } }, calls(p))
  end)

  describe("with a function for its count", function()
    local p
    before_each(function()
      p = load 'join { collect = "item", count = function(ev) return ev.total end }'
    end)

    local function item(id, total)
      return { type = "item", id = id, room = "r1", total = total }
    end

    it("goes by the first event, and takes digits in a string", function()
      send(p, item("a", "3"), item("b", 2), item "c")
      assert.same({ { "complete", { "a", "b", "c" }, "r1" } }, calls(p))
    end)

    it("refuses a count that is no whole number from 1", function()
      for _, total in ipairs { 0, -1, "2.5", "many", true } do
        local result = p:send(item("a", total))
        assert.same({ 422, 0 }, { result.status, open_groups(p) })
        assert.matches("whole number", result.error)
      end
    end)

    it("expires a group whose first event gave none", function()
      send(p, item "a", item("b", 2))
      p:advance "30s"
      assert.same({ { "expired", { "a", "b" }, "r1" } }, calls(p))
    end)
  end)
end)

describe("a join's key", function()
  it("is a list with several attributes, whose values never run together", function()
    local p = load 'join { by = { "building", "room" } }'
    local keys = { { "a", "bc" }, { "ab", "c" }, { "a,b", "c" }, { "a", "b,c" }, { "a\\", "b" }, { "", "a" } }
    for _, kind in ipairs { "door", "motion" } do
      for i, key in ipairs(keys) do
        send(p, { type = kind, id = kind .. i, building = key[1], room = key[2] })
      end
    end
    for i, key in ipairs(keys) do
      assert.same({ "complete", { door = "door" .. i, motion = "motion" .. i }, key }, calls(p)[i])
    end
  end)

  it("is the same whether it came as a number or in a header", function()
    local p = load()
    send(p, part("door", "d", 7))
    p:send(part("motion", "m", 7), { mode = "binary" })
    assert.same({ { "complete", { door = "d", motion = "m" }, "7" } }, calls(p))
  end)

  it("that is missing gives 422, names the attribute, and commits no other output", function()
    local p = load 'weir.on("*", out) join { by = { "building", "room" } }'
    local result = p:send { type = "door", building = "b" }
    assert.same({ 422, 'join "j" needs the attribute room' }, { result.status, result.error })
    assert.same({ 0, 0 }, { #p.sinks.out.events, open_groups(p) })
  end)

  it("can come from a function, with every digit of a number", function()
    local p = load 'join { by = function(ev) return ev:get "n" end }'
    local function numbered(kind, digits)
      return { type = kind, id = kind .. digits, data = test.json.decode('{"n":' .. digits .. "}") }
    end
    for _, digits in ipairs { "9007199254740993", "9007199254740992", "1767225600123456" } do
      send(p, numbered("door", digits))
    end
    send(p, numbered("motion", "1767225600123457"), numbered("motion", "9007199254740993"))
    assert.same({ 1, "9007199254740993" }, { #calls(p), calls(p)[1][3] })
  end)

  it("from a function can be a list, which a gap does not shorten", function()
    local p = load "join { by = function(ev) return { ev.building, ev.room } end }"
    assert.equal(422, p:send(part("door", "d")).status)
    send(p, { type = "door", id = "d", building = "b", room = 1 })
    p:advance "30s"
    assert.same({ { "expired", { door = "d" }, { "b", "1" } } }, calls(p))
  end)

  it("from a function that gives nothing is 422, and from one that fails, 500", function()
    local p = load "join { by = function(ev) return ev.data.key end }"
    assert.equal(422, p:send({ type = "door", data = { other = 1 } }).status)
    assert.equal(422, p:send({ type = "door", data = { key = test.null } }).status)
    assert.equal(500, p:send({ type = "door" }).status)
    assert.equal(0, open_groups(p))
  end)

  it("beyond max_open gets 429 while open groups still take parts, until one closes", function()
    local p = load "join { max_open = 2 }"
    send(p, part("door", "d1", "r1"), part("door", "d2", "r2"))
    local result = p:send(part("door", "d3", "r3"))
    assert.equal(429, result.status)
    assert.matches("too many open groups", result.error)
    assert.is_string(result.headers["retry-after"])
    send(p, part("motion", "m1", "r1"), part("door", "d3", "r3"))
    assert.equal(429, p:send(part("door", "d4", "r4")).status)
    p:advance "30s"
    send(p, part("door", "d4", "r4"))
  end)
end)

describe("among routes, a join", function()
  it("sees the edits of before and not those of on, and counts as a match", function()
    local p = load [[
      weir.on("door", function(ev) ev.room = "elsewhere" end)
      join {}
      weir.before("*", function(ev) ev.room = "labelled" end)
      weir.otherwise(function() return weir.reject(404, "unmatched") end)
    ]]
    send(p, part("door", "d"), part("motion", "m"))
    assert.same({ { "complete", { door = "d", motion = "m" }, "labelled" } }, calls(p))
    assert.equal(404, p:send(part("glass", "g")).status)
  end)

  it("keeps no part of an event that a handler rejects, or that before drops", function()
    local p = load [[
      weir.before("motion", function() return weir.drop "noise" end)
      join {}
      weir.on("door", function() return weir.reject(400, "no") end)
    ]]
    assert.equal(400, p:send(part("door", "d")).status)
    send(p, part("motion", "m"))
    assert.equal(0, open_groups(p))
  end)

  it("shares an event with another join that has its own key", function()
    local p = load [[
      join {}
      weir.join("all", { by = "source", within = "1m", collect = "*", complete = report "all" })
    ]]
    send(p, part("door", "d", "r1"), part("motion", "m", "r2"))
    p:advance "1m"
    assert.same({ 3, { "all", { "d", "m" }, "/test" } }, { #calls(p), calls(p)[3] })
  end)

  it("takes emitted events, and its callback's replies are routed", function()
    local p = load [[
      weir.on("both", function(ev)
        weir.emit { type = "door", room = ev.room }
        weir.emit { type = "motion", room = ev.room }
      end)
      join { complete = function(got) weir.reply(got.door:child { type = "alarm" }) end }
      weir.on("alarm", out)
    ]]
    send(p, part("both", "b"))
    assert.same({ 1, "alarm" }, { #p.sinks.out.events, p.sinks.out.events[1].type })
  end)

  it("that feeds itself ends in a dead letter at the hop limit", function()
    local p = load [[
      weir.config { limits = { hops = 5 } }
      join { collect = "item", count = 1, complete = function(got) weir.emit { type = "item", room = "r" } end }
    ]]
    send(p, part("item", "a"))
    assert.same({ 1, "508" }, { #p.dead, tostring(p.dead[1].knativeerrorcode) })
  end)
end)

describe("a join's callback", function()
  -- It sends, and then does as the service `oracle` says.
  local function load_asking()
    return load [[
      local oracle = weir.service("oracle", { url = "http://oracle" })
      local function callback(got)
        out:send(got.door:child { type = "alarm" })
        local status = assert(oracle:get "/").status
        if status == 400 then return weir.reject(400, "never") end
        if status == 503 then return weir.retry("1m", "later") end
      end
      join { complete = callback, expired = callback }
    ]]
  end

  it("that fails runs again, and commits once, while its key starts afresh", function()
    local p = load_asking()
    p.services.oracle:respond { { error = "down" }, 503, 200 }
    send(p, part("door", "d"), part("motion", "m"))
    p:advance "59s"
    assert.same({ 0, 0, 2 }, { #p.sinks.out.events, open_groups(p), p:status().j.backlog })
    p:restart()
    p:advance "1h"
    assert.same({ 1, 3, 0 }, { #p.sinks.out.events, #p.services.oracle.requests, p:status().j.backlog })
  end)

  it("that keeps failing leaves its parts as dead letters, which a replay joins again", function()
    local p = load_asking()
    send(p, part("door", "d"), part("motion", "m"))
    p:advance "1h"
    assert.same({ 11, 0 }, { #p.services.oracle.requests, #p.sinks.out.events })
    assert.same({ 2, "d", "j", "m" }, { #p.dead, p.dead[1].id, p.dead[1].weirsink, p.dead[2].id })
    p.services.oracle:respond(200)
    assert.equal(2, p:replay "j")
    assert.same({ 1, 0 }, { #p.sinks.out.events, #p.dead })
  end)

  it("that rejects an expired group dead-letters it at once", function()
    local p = load_asking()
    p.services.oracle:respond(400)
    send(p, part("door", "d"))
    p:advance "30s"
    assert.same({ 1, 1, 0 }, { #p.services.oracle.requests, #p.dead, #p.sinks.out.events })
  end)

  it("that is absent dead-letters an expired group, and a replay opens a new window", function()
    local p = load "join { expired = false }"
    send(p, part("door", "d"))
    p:advance "30s"
    assert.same({ 1, "j", "408" }, { #p.dead, p.dead[1].weirsink, tostring(p.dead[1].knativeerrorcode) })
    p:replay "j"
    p:advance "29s"
    send(p, part("motion", "m"))
    assert.same({ { "complete", { door = "d", motion = "m" }, "r1" } }, calls(p))
  end)

  it("waits for a full sink, and spends no attempt", function()
    local p = load [[
      local small = weir.sink("small", { url = "http://small", max_backlog = "1KB" })
      join { collect = "item", count = 1, complete = function(got) small:send(got[1]) end }
    ]]
    p.sinks.small:respond(503)
    for i = 1, 3 do
      send(p, { type = "item", room = "r" .. i, data = ("x"):rep(800) })
    end
    p:advance "20m"
    p.sinks.small:respond(202)
    p:advance "10m"
    assert.same({ 3, 0 }, { #p.sinks.small.events, #p.dead })
  end)

  it("gives a part's children ids that are stable, and distinct", function()
    local function child_ids()
      local p = load [[
        join { complete = function(got)
          for _, ev in ipairs { got.door, got.door, got.motion } do out:send(ev:child { type = "c" }) end
        end }
      ]]
      send(p, part("door", "d"), part("motion", "m"))
      return { p.sinks.out.events[1].id, p.sinks.out.events[2].id, p.sinks.out.events[3].id }
    end
    local ids = child_ids()
    assert.same(ids, child_ids())
    assert.is_true(ids[1] ~= ids[2] and ids[2] ~= ids[3] and ids[1] ~= ids[3])
  end)
end)

describe("an open group", function()
  it("survives a restart with its deadline", function()
    local p = load()
    send(p, part("door", "d1", "r1"), part("door", "d2", "r2"))
    p:advance "20s"
    p:restart()
    send(p, part("motion", "m1", "r1"))
    p:advance "10s"
    assert.same(
      { { "complete", { door = "d1", motion = "m1" }, "r1" }, { "expired", { door = "d2" }, "r2" } },
      calls(p)
    )
  end)

  it("keeps its window over a reload, and closes with the new callback", function()
    local p = load()
    send(p, part("door", "d"))
    assert(p:reload { source = PRELUDE .. 'join { within = "1h", expired = report "new" }' })
    p:advance "30s"
    assert.same({ { "new", { door = "d" }, "r1" } }, calls(p))
  end)

  it("is never complete without a part that a reload has added", function()
    local p = load()
    send(p, part("door", "d"))
    assert(
      p:reload { source = PRELUDE .. 'join { parts = { door = "door", motion = "motion", glass = "glass" } }' }
    )
    send(p, part("glass", "g"))
    p:advance "30s"
    assert.same({ { "expired", { door = "d", glass = "g" }, "r1" } }, calls(p))
  end)

  it("is parked while its join is not in the pipeline", function()
    local p = load()
    send(p, part("door", "d"))
    assert(p:reload { source = PRELUDE })
    p:advance "1h"
    assert.same({ true, 1, {} }, { p:status().j.parked, p:status().j.backlog, calls(p) })
    assert(p:reload { source = PRELUDE .. "join {}" })
    assert.same({ { "expired", { door = "d" }, "r1" } }, calls(p))
  end)
end)
