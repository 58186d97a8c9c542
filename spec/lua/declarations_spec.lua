-- What an author reads after a mistake.

local test = require "weir.test"

local function load(source, file)
  return test.load(file or "p.lua", { source = 'local weir = require "weir" ' .. source })
end

---Without the folder of the file.
local function shown(message)
  return (message:gsub("[^%s:]*/([%w_]+%.lua:)", "%1"))
end

local function load_error(source, file)
  local ok, message = pcall(load, source, file)
  assert(not ok, "it loaded")
  return (shown(message):gsub("^declarations_spec.lua:%d+: ", ""))
end

describe("the message", function()
  it("for an unknown option suggests the right one", function()
    assert.equal(
      'orders.lua:9: sink "orders": unknown option "retries" (did you mean "retry"?)',
      load_error(("\n"):rep(8) .. 'weir.sink("orders", { url = "http://orders", retries = 3 })', "orders.lua")
    )
  end)

  it("for an invalid attribute name suggests a valid one", function()
    local p = load('weir.on("*", function(ev)' .. ("\n"):rep(16) .. "ev.room_id = 7 end)", "iot.lua")
    assert.equal(
      'iot.lua:17: "room_id" is not a valid attribute name (a-z and 0-9 only); try "roomid"',
      shown(p:send({ type = "a" }).error)
    )
  end)

  it("for a value that JSON cannot hold names its path", function()
    local source = 'weir.on("*", function(ev) ev.data.items[3].price = 0 / 0'
      .. ("\n"):rep(20)
      .. "weir.reply(ev) end)"
    local result = load(source, "rows.lua"):send { type = "a", data = { items = { {}, {}, {} } } }
    assert.equal("rows.lua:21: data.items[3].price is NaN and cannot be written as JSON", shown(result.error))
  end)

  it("for a spent budget names the handler and the event", function()
    local p = load('weir.on("crm.*", function()' .. ("\n"):rep(11) .. "while true do end end)", "pii.lua")
    assert.equal(500, p:send({ type = "crm.contact", id = "81f2", source = "/crm" }).status)
    assert.equal(
      'pii.lua:12: handler "crm.*" used up its 250ms CPU budget on event 81f2 from /crm; nothing was sent',
      shown(p:logged("budget").message)
    )
  end)

  it("for a refused reload says what is still serving", function()
    local p = load ""
    for _ = 2, 7 do
      assert(p:reload { source = "-- Nothing." })
    end
    local _, message = p:reload("catalog.lua", { source = "\n\n\nreturn { 1 2 }" })
    assert.equal(
      "reload refused, version 7 is still serving: catalog.lua:4: '}' expected near '2'",
      shown(message)
    )
  end)
end)

-- Each declaration, and mistakes in it with the start of their messages.
-- stylua: ignore
local DECLARATIONS = {
  sink = { 'weir.sink("a", { url = "http://a" })', {
    ['weir.sink("a", "http://a")'] = 'sink "a"',
    ['weir.sink("a", { url = "a.internal" })'] = 'sink "a": url: ',
    ['weir.sink("a", { url = "http://a", concurrency = "8" })'] = 'sink "a": concurrency must be a whole number',
    ['weir.sink("a", { url = "http://a", max_backlog = "1 lot" })'] = 'sink "a": max_backlog: ',
    ['weir.sink("a", { url = "http://a", batch = { size = 1 } })'] = 'sink "a": batch: unknown option "size"',
    ['weir.sink("a", { url = "http://a", on_failure = "drop" })'] = 'sink "a": on_failure must be a function',
    ['weir.sink("@pipeline", { url = "http://a" })'] = 'weir.sink: "@pipeline" is not a valid name',
    ['weir.sink("a", { url = weir.env "UNSET" })'] = "the environment variable UNSET is not set",
  } },
  service = { 'weir.service("a", { url = "http://a" })', {
    ['weir.service("a", {})'] = 'service "a": url is required',
    ['weir.service("a", { url = "http://a", timout = 1 })'] = 'service "a": unknown option "timout" (did you mean "timeout"?)',
    ['weir.service("a", { url = "http://a", oauth2 = { client_id = "c" } })'] = 'service "a": oauth2.client_secret is required',
    ['weir.service("a", { url = "http://a" }):get "/"'] = "service:get cannot be used while the pipeline loads",
  } },
  store = { 'weir.store "a"', {
    ['weir.store("a", { ttl = -1 })'] = 'store "a": ttl',
    ['weir.store("a", { size = 1 })'] = 'store "a": unknown option "size"',
    ["weir.store { ttl = 1 }"] = "weir.store takes a name first",
  } },
  every = { 'weir.every("a", 60, print)', {
    ['weir.every("5s", print)'] = 'every "5s": the interval must be a duration',
    ['weir.every("a", 0, print)'] = 'every "a": the interval must be at least 1ms',
    ['weir.every("a", 1)'] = 'every "a": the handler must be a function',
  } },
  config = { "weir.config {}", {
    ['weir.config { batches = "all" }'] = 'weir.config: batches must be "each" or "atomic", not "all"',
    ["weir.config { limit = {} }"] = 'weir.config: unknown option "limit" (did you mean "limits"?)',
    ["weir.config { limits = { depth = 1001 } }"] = "weir.config: limits.depth must be a whole number from 1 to 1000",
    ['weir.config { auth = "token" }'] = "weir.config: auth must be a table",
    ['weir.config { replies = "out" }'] = "weir.config: replies must be a sink",
  } },
  otherwise = { "weir.otherwise(print)", {
    ['weir.otherwise("*", print)'] = "weir.otherwise: the handler must be a function or a sink",
  } },
  webhook = { 'weir.webhook("/a", print)', {
    ['weir.webhook("/a", { verify = weir.verify.github }, print)'] = 'webhook "/a": verify must be what one of',
  } },
  blobs = { 'weir.blobs("a", { url = "http://a/b" })', {
    ['weir.blobs("a", { url = "http://a/b", ttl = 60 })'] = 'blobs "a": ttl does not go with',
  } },
  join = { 'weir.join("a", { by = "id", within = 1, collect = "x", complete = print })', {
    ['weir.join("a", { by = "id", collect = "x", complete = print })'] = 'join "a": within is required',
  } },
}

for name, declaration in pairs(DECLARATIONS) do
  local valid, mistakes = unpack(declaration)

  describe("weir." .. name, function()
    it("is refused the second time, with both places", function()
      assert.matches("^p.lua:2: .* is already declared, at p.lua:1$", load_error(valid .. "\n" .. valid))
    end)

    it("is refused in a handler", function()
      local result = load('weir.on("*", function()\n' .. valid .. " end)"):send { type = "a" }
      assert.equal(500, result.status)
      assert.matches("^p.lua:2: weir." .. name .. " is a declaration", shown(result.error))
    end)

    for source, start in pairs(mistakes) do
      it("refuses " .. source, function()
        assert.equal("p.lua:2: " .. start, load_error("\n" .. source):sub(1, #start + 9))
      end)
    end
  end)
end

describe("a duration", function()
  for written, seconds in pairs {
    ["0.25"] = 0.25,
    ['"250ms"'] = 0.25,
    ['"5s"'] = 5,
    ['"10m"'] = 600,
    ['"2h"'] = 7200,
    ['"7d"'] = 604800,
    ['"PT0.2S"'] = 0.2,
  } do
    it("may be " .. written, function()
      local p = load(([[local out = weir.sink("out", { url = "http://out" })
        weir.on("*", function(ev) out:send(ev, { after = %s }) end)]]):format(written))
      local sent = p:now()
      p:send { type = "a" }
      p:advance(seconds + 1)
      assert.near(seconds, p.sinks.out.requests[1].time - sent, 0.001)
    end)
  end
end)

describe("a size", function()
  it("counts in powers of 1024", function()
    local p = load 'weir.config { limits = { body = "1KB" } }'
    local function status(bytes)
      return p:send(
        { type = "a", datacontenttype = "text/plain", raw = ("x"):rep(bytes) },
        { mode = "binary" }
      ).status
    end
    assert.same({ 202, 413 }, { status(1024), status(1025) })
  end)
end)
